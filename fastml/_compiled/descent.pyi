from fastml.reference.descent import sweep_coordinates as sweep_coordinates
