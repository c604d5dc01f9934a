"""Kernel matrices, distances, silhouettes and the quality of ranked lists."""

from fastml._base.publishing import publish
from fastml.metrics import pairwise
from fastml.metrics._ranking import ndcg_at_k, precision_at_k, recall_at_k
from fastml.metrics._silhouette import silhouette_samples, silhouette_score
from fastml.metrics.pairwise import euclidean_distances

__all__ = [
    "euclidean_distances",
    "ndcg_at_k",
    "pairwise",
    "precision_at_k",
    "recall_at_k",
    "silhouette_samples",
    "silhouette_score",
]

publish(__name__)
