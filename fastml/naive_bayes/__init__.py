"""Classifiers that take the columns to be independent within each class."""

from fastml._base.publishing import publish
from fastml.naive_bayes._categorical import CategoricalNB
from fastml.naive_bayes._counts import BernoulliNB, ComplementNB, MultinomialNB
from fastml.naive_bayes._gaussian import GaussianNB
from fastml.naive_bayes._mixed import MixedNB

__all__ = ["BernoulliNB", "CategoricalNB", "ComplementNB", "GaussianNB", "MixedNB", "MultinomialNB"]

publish(__name__)
