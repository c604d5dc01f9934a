"""Boosting."""

from fastml._base.publishing import publish
from fastml.ensemble._adaboost import AdaBoostClassifier
from fastml.ensemble._stumps import Stump

__all__ = ["AdaBoostClassifier", "Stump"]

publish(__name__)
