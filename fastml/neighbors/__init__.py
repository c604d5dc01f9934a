"""Nearest neighbours, and the models that are built on nearness."""

from fastml._base.publishing import publish
from fastml.neighbors._local import LocallyWeightedRegression
from fastml.neighbors._outliers import LocalOutlierFactor
from fastml.neighbors._search import NearestNeighbors
from fastml.neighbors._voting import KNeighborsClassifier, KNeighborsRegressor

__all__ = [
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "LocalOutlierFactor",
    "LocallyWeightedRegression",
    "NearestNeighbors",
]

publish(__name__)
