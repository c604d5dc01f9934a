"""Clustering."""

from fastml._base.publishing import publish
from fastml.cluster._dbscan import DBSCAN
from fastml.cluster._kmeans import KMeans
from fastml.cluster._kmedians import KMedians
from fastml.cluster._minibatch import MiniBatchKMeans
from fastml.cluster._spectral import SpectralClustering

__all__ = ["DBSCAN", "KMeans", "KMedians", "MiniBatchKMeans", "SpectralClustering"]

publish(__name__)
