from fastml.reference.exact import grow as grow
