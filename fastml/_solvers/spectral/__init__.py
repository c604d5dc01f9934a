"""Eigenvectors: of scatter matrices, kernels and graphs."""
