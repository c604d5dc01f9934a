from fastml.reference.moments import scatter as scatter
