from fastml.reference.affine import scores as scores
