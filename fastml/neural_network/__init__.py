"""Multilayer perceptrons."""

from fastml._base.publishing import publish
from fastml.neural_network._classifier import MLPClassifier
from fastml.neural_network._regressor import MLPRegressor

__all__ = ["MLPClassifier", "MLPRegressor"]

publish(__name__)
