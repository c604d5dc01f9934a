from fastml.reference.selection import least_columns as least_columns
