"""Forests and boosting."""

from fastml._base.publishing import publish
from fastml.ensemble._adaboost import AdaBoostClassifier
from fastml.ensemble._boosting_classifier import HistGradientBoostingClassifier
from fastml.ensemble._boosting_regressor import HistGradientBoostingRegressor
from fastml.ensemble._extra_trees import ExtraTreesClassifier, ExtraTreesRegressor
from fastml.ensemble._isolation import IsolationForest
from fastml.ensemble._random_forest import RandomForestClassifier, RandomForestRegressor
from fastml.ensemble._stumps import Stump

__all__ = [
    "AdaBoostClassifier",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "HistGradientBoostingClassifier",
    "HistGradientBoostingRegressor",
    "IsolationForest",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "Stump",
]

publish(__name__)
