"""Scalers that scikit-learn lacks."""

from fastml.preprocessing._normalizer import MeanNormalizer

__all__ = ["MeanNormalizer"]
