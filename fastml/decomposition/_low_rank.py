"""The Gaussian that probabilistic PCA and factor analysis both describe: a few directions, plus noise."""

from abc import ABCMeta, abstractmethod
from typing import NamedTuple

import numpy as np

from fastml._base.chunks.reading import rowwise
from fastml._base.input.features import known_features, row_blocks, to_dense
from fastml._base.models.projection import Projector
from fastml._base.stats.gaussians import LOG_ROOT_TWO_PI
from fastml._typing import Array, Data


class LowRankModel(NamedTuple):
    """(x - mean) / noise has these variances scores these orthonormal directions, and variance 1 across them."""

    mean: Array  # (d,) in float64
    noise: Array  # (d,) standard deviations
    directions: Array  # (k, d)
    variances: Array  # (k,)

    def covariance(self, power: int) -> Array:
        """The covariance or, with a power of -1, its inverse."""
        k, d = self.directions.shape
        units = self.noise**power
        scaled = self.directions * units
        across = float(k < d)  # the variance in the other directions, if there are any
        matrix: Array = (scaled.T * (self.variances**power - across)) @ scaled
        matrix.flat[:: d + 1] += across * units**2
        return matrix


class LowRankGaussian(Projector, metaclass=ABCMeta):
    mean_: Array

    @abstractmethod
    def _low_rank_model(self) -> LowRankModel: ...

    def _covariance(self) -> Array:
        return self._low_rank_model().covariance(1)

    def _precision(self) -> Array:
        return self._low_rank_model().covariance(-1)

    def get_covariance(self) -> Array:
        """The model's covariance: that of its components, plus the noise.

        Returns
        -------
        ndarray of shape (n_features, n_features)
        """
        self._require_fitted()
        return self._covariance()

    def get_precision(self) -> Array:
        """The inverse of the model's covariance.

        Returns
        -------
        ndarray of shape (n_features, n_features)
        """
        self._require_fitted()
        return self._precision()

    @rowwise
    def score_samples(self, X: Data) -> Array:
        """Each row's log-density under the model's Gaussian.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        X = known_features(self, X, in_place=True)
        mean, noise, directions, variances = self._low_rank_model()
        squares = np.empty(X.shape[0])
        for rows in row_blocks(X.shape[0], X.shape[1], values=2**17):
            Z = to_dense(X[rows]) - mean
            Z *= 1 / noise
            scores = Z @ directions.T
            squares[rows] = scores**2 @ (1 / variances)
            if len(directions) < len(noise):
                Z -= scores @ directions
                squares[rows] += np.einsum("ij,ij->i", Z, Z)
        return np.asarray(-(squares + np.log(variances).sum()) / 2 - (np.log(noise) + LOG_ROOT_TWO_PI).sum())

    def score(self, X: Data, y: Data = None) -> float:
        """The rows' mean log-density.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        float
        """
        return float(self.score_samples(X).mean())
