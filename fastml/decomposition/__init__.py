"""Describing rows by a few components."""

from fastml._base.publishing import publish
from fastml.decomposition._factor import FactorAnalysis
from fastml.decomposition._ica import FastICA
from fastml.decomposition._kernel_pca import KernelPCA
from fastml.decomposition._pca import PCA
from fastml.decomposition._truncated import TruncatedSVD

__all__ = ["PCA", "FactorAnalysis", "FastICA", "KernelPCA", "TruncatedSVD"]

publish(__name__)
