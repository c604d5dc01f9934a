"""Kernel matrices and distances."""

from fastml._base.publishing import publish
from fastml.metrics import pairwise
from fastml.metrics.pairwise import euclidean_distances

__all__ = ["euclidean_distances", "pairwise"]

publish(__name__)
