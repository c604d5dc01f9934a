from fastml.reference.smo import solve as solve
