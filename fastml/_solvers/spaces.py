"""From a metric as users name it to one that a search measures.

Several are a Minkowski distance between mapped rows, which the tree and the scans then serve: the cosine between unit
rows, the haversine between points on a sphere, and weighted distances between rescaled or whitened rows.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import DistanceMetric

from fastml._base import rules
from fastml._base.factorisations import eigh
from fastml._base.input.features import to_dense, unit_rows
from fastml._base.models.projection import project
from fastml._base.stats.moments import column_spread
from fastml._solvers.dissimilarity import BOOLEAN_METRICS
from fastml._typing import Array, Matrix

POWERS: dict[Any, float] = {
    **dict.fromkeys(["euclidean", "l2", "cosine", "haversine", "seuclidean", "mahalanobis"], 2),
    **dict.fromkeys(["manhattan", "cityblock", "l1"], 1),
    **dict.fromkeys(["chebyshev", "infinity"], np.inf),
}
POWER_NAMES = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}
KEYWORDS = {"cosine": set(), "haversine": set(), "seuclidean": {"V"}, "mahalanobis": {"V", "VI"}}  # others take "w"
OTHER_METRICS = "braycurtis", "canberra", "correlation", "hamming", "nan_euclidean", "sqeuclidean", "pyfunc"
POWER = rules.POSITIVE | rules.INFINITY
METRIC_RULES = {
    "metric": rules.one_of("minkowski", "p", "precomputed", *POWERS, *OTHER_METRICS, *BOOLEAN_METRICS)
    | rules.CALLABLE
    | rules.instance("a DistanceMetric", DistanceMetric),
    "p": rules.NONE | POWER,
    "metric_params": rules.NONE | rules.instance("a dict", Mapping),
}
POLE = float(np.float32(np.pi / 2))  # the greatest latitude, which float32 rounds up
SINGULAR = 1e-14  # an eigenvalue of a correlation matrix that is less, as a share of the largest, is only rounding


class Space(NamedTuple):
    name: Any  # scikit-learn's effective metric
    params: dict[str, Any]
    axes: tuple[Array, Array] | None = None  # an origin; and a factor for each column, or a matrix

    @classmethod
    def of(cls, X: Matrix, metric: Any, p: float | None, metric_params: Mapping[str, Any] | None) -> "Space":
        params = dict(metric_params or {})
        if metric in ("minkowski", "p"):
            power = params.pop("p", p or 2)
            POWER.check("p", power)
            if power in POWER_NAMES and params.get("w") is None:
                metric = POWER_NAMES[power]
                params.pop("w", None)
            else:
                metric = "minkowski"
                params = {"p": power, "w": None} | params
        if metric == "minkowski" or metric in POWERS:
            if unknown := params.keys() - KEYWORDS.get(metric, {"w"}) - {"p"}:
                raise rules.UnsupportedError(f"metric={metric!r} takes no {', '.join(sorted(unknown))}.")
        elif metric == "pyfunc":
            rules.CALLABLE.check("With metric='pyfunc', metric_params['func']", params.get("func"))
        if metric == "precomputed" and X.shape[0] != X.shape[1]:
            raise ValueError(f"Precomputed distances must be square; got shape {X.shape}.")
        if metric == "precomputed" and X.min() < 0:
            raise ValueError("Negative values in data: precomputed distances must be at least 0.")
        if metric == "haversine" and X.shape[1] != 2:
            raise ValueError(f"metric='haversine' takes 2 columns, latitude and longitude; got {X.shape[1]}.")
        space = cls(metric, params)
        return space._replace(axes=space._axes_for(X))

    @property
    def power(self) -> float | None:
        """Of the Minkowski distance between points, if it is one."""
        return self.params["p"] if self.name == "minkowski" else POWERS.get(self.name)

    @property
    def measure(self) -> tuple[Any, dict[str, Any]]:
        """The metric and the keywords for a ``Search`` of the points."""
        if self.power is not None:
            return (self.power, {}) if self.power >= 1 else ("minkowski", {"p": self.power})
        if self.name == "pyfunc":
            return self.params["func"], {key: value for key, value in self.params.items() if key != "func"}
        return self.name, self.params

    @property
    def moves_rows(self) -> bool:
        return self.axes is not None or self.name in ("cosine", "haversine")

    def _axes_for(self, X: Matrix) -> tuple[Array, Array] | None:
        """A variance or a covariance that is not given is that of X."""
        if self.power is None or (self.name not in ("seuclidean", "mahalanobis") and self.params.get("w") is None):
            return None
        n, d = X.shape
        _, mean, variances = column_spread(X, None)
        if self.name == "mahalanobis":
            if "VI" in self.params:
                return mean, _root(self._given("VI", d, d), inverse=False)
            covariance = self._given("V", d, d) if "V" in self.params else np.atleast_2d(np.cov(to_dense(X).T))
            return mean, _root(covariance, inverse=True)
        if self.name == "seuclidean":
            estimates = np.where(variances > 0, variances * n / max(1, n - 1), 1)
            variances = self._given("V", d) if "V" in self.params else estimates
            if variances.min() <= 0:
                raise ValueError("The variances V in metric_params must be positive.")
            factors = variances**-0.5
        else:
            weights = self._given("w", d)
            if weights.min() < 0:
                raise ValueError("The weights w in metric_params must not be negative.")
            factors = np.where(weights > 0, weights ** (1 / self.power), 0)
        # A row's own values, unlike a mean, leave whole numbers whole, and so keep their ties.
        return (X[0].astype(float) if isinstance(X, np.ndarray) else np.zeros(d)), factors

    def _given(self, key: str, *shape: int) -> Array:
        values = np.asarray(self.params[key], float)
        if values.shape != shape or not np.isfinite(values).all():
            raise ValueError(f"{key} in metric_params must be finite, and have shape {shape}; got {values.shape}.")
        return values

    def points(self, X: Matrix) -> Matrix:
        """The rows as the search measures them."""
        if self.name == "cosine":
            return unit_rows(X)
        if self.name == "haversine":
            latitude, longitude = to_dense(X).T.astype(float)
            if (farthest := abs(latitude).max()) > POLE:
                raise rules.UnsupportedError(
                    f"metric='haversine' takes latitude, then longitude, in radians; got a latitude of {farthest:g}, "
                    "beyond pi / 2. Convert degrees with np.radians."
                )
            ring = np.cos(latitude)
            return np.column_stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)])
        if self.axes is None:
            return X
        origin, factors = self.axes
        if factors.ndim == 2:
            return project(X, origin, factors)
        if isinstance(X, np.ndarray) or origin.any():
            return np.asarray((to_dense(X) - origin) * factors)
        return type(X)((X.data * factors[X.indices], X.indices, X.indptr), X.shape)

    def distances(self, lengths: Array) -> Array:
        """Between rows whose points are so far apart."""
        if self.name == "cosine":
            return np.asarray(lengths**2 / 2)
        return np.asarray(2 * np.arcsin(np.minimum(lengths / 2, 1))) if self.name == "haversine" else lengths

    def reach(self, radius: float) -> float:
        """The inverse of ``distances``, rounded up."""
        if self.name == "cosine":
            return float(np.sqrt(2 * radius) * (1 + 1e-12))
        return float(2 * np.sin(min(radius, np.pi) / 2) * (1 + 1e-12)) if self.name == "haversine" else radius


def _root(matrix: Array, *, inverse: bool) -> Array:
    """R, such that R R' is the matrix or its inverse. The diagonal is scaled to 1 first, so that no unit matters."""
    scales = np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), 1))
    values, vectors = eigh((matrix + matrix.T) / 2 / scales / scales[:, None])
    if values[0] < -np.sqrt(SINGULAR) * values[-1] or (inverse and not values[0] > SINGULAR * values[-1]):
        raise rules.UnsupportedError("metric='mahalanobis' needs a positive definite matrix. Drop redundant columns.")
    roots = np.sqrt(values.clip(0))
    return np.asarray(vectors / roots / scales[:, None] if inverse else vectors * roots * scales[:, None])
