"""Outer iterations and factorisations. They take arrays from the input layer, and know no estimator."""
