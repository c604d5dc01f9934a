"""Classifiers that fit a Gaussian to each class."""

from fastml._base.publishing import publish
from fastml.discriminant_analysis._linear import LinearDiscriminantAnalysis
from fastml.discriminant_analysis._quadratic import QuadraticDiscriminantAnalysis

__all__ = ["LinearDiscriminantAnalysis", "QuadraticDiscriminantAnalysis"]

publish(__name__)
