from fastml.reference.tallies import add_by_class as add_by_class
