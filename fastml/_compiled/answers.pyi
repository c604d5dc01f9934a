from fastml.reference.answers import of_scores as of_scores
