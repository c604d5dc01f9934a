from fastml.reference.stumps import best_cuts as best_cuts
