"""Kernel matrices, distances and silhouettes."""

from fastml._base.publishing import publish
from fastml.metrics import pairwise
from fastml.metrics._silhouette import silhouette_samples, silhouette_score
from fastml.metrics.pairwise import euclidean_distances

__all__ = ["euclidean_distances", "pairwise", "silhouette_samples", "silhouette_score"]

publish(__name__)
