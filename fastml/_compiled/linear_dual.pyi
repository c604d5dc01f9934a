from fastml.reference.linear_dual import descend as descend
