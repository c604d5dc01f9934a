from fastml.reference.online import epoch as epoch
