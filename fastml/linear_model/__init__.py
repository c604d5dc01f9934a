"""Linear models."""

from fastml.linear_model._least_squares import LinearRegression, Ridge
from fastml.linear_model._ridge_cv import RidgeCV

__all__ = ["LinearRegression", "Ridge", "RidgeCV"]
