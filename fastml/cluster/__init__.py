"""Clustering."""

from fastml._base.publishing import publish
from fastml.cluster._kmeans import KMeans
from fastml.cluster._kmedians import KMedians
from fastml.cluster._minibatch import MiniBatchKMeans
from fastml.cluster._spectral import SpectralClustering

__all__ = ["KMeans", "KMedians", "MiniBatchKMeans", "SpectralClustering"]

publish(__name__)
