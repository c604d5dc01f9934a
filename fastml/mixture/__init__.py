"""Mixture models."""

from fastml._base.publishing import publish
from fastml.mixture._gaussian import GaussianMixture

__all__ = ["GaussianMixture"]

publish(__name__)
