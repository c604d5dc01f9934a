from fastml.reference.mixed import joint_scores as joint_scores
