"""Many fits of one estimator: candidates times folds, with the work that they have in common done once."""
