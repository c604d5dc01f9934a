"""Scalers that scikit-learn lacks."""

from fastml._base.publishing import publish
from fastml.preprocessing._normalizer import MeanNormalizer

__all__ = ["MeanNormalizer"]

publish(__name__)
