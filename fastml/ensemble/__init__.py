"""Boosting."""

from fastml.ensemble._adaboost import AdaBoostClassifier

__all__ = ["AdaBoostClassifier"]
