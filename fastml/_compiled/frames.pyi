from fastml.reference.frames import pack as pack
