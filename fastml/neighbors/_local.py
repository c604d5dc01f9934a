"""Locally weighted regression."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from fastml._base import rules
from fastml._base.chunks.reading import rowwise
from fastml._base.estimator import Estimator, fitting
from fastml._base.input.features import fit_features, known_features, row_blocks, to_dense
from fastml._base.input.targets import real_targets, sample_weights
from fastml._base.models.scoring import Regressor
from fastml._base.stats.moments import column_spread
from fastml._typing import Array, Data
from fastml.neighbors._smoother import Smoother

FOLDS = 5
MOST_HELD_OUT = 500  # points in a validation fold
NARROWING = 0.7  # from one bandwidth that is tried to the next
FEW_POINTS = 30  # distinct ones, up to which copies may be repeated measurements
REPLICATES = 5  # copies of a point, from which they are taken for that
MOST_TERMS = 1000


class LocallyWeightedRegression(Regressor, Estimator):
    """At each query, the least-squares polynomial of the rows near it: LOESS, or with a Gaussian kernel, LWR.

    Nearness is Euclidean: in the columns' own units if ``tau`` or the tricube is given, and by default on columns of
    equal spread, so that no unit matters. Where the near rows cannot fix a slope, as when they are tied, the answer is
    their mean. A query far from all rows gets a finite answer.

    Parameters
    ----------
    kernel : {"gaussian", "tricube"}, optional
        A row at distance r has the weight exp(-r^2 / 2 tau^2), or (1 - (r / R)^3)^3 within the radius R that holds a
        share ``span`` of the rows. By default, "tricube" if ``span`` is given.
    tau : float, optional
        By default, it is chosen by five-fold cross-validation, which up to 500 points judge.
    span : float, optional
        By default, 2 / 3.
    degree : {0, 1, 2}, default=1
        The polynomial may have up to 1,000 terms.
    robust_iterations : int, default=0
        Passes that lower the weights of rows with large residuals.

    Attributes
    ----------
    tau_ : float or None
        The bandwidth; None for the tricube.
    scale_ : ndarray of shape (n_features,)
        What the columns are multiplied by. If the bandwidth was chosen, it gives each the spread of the widest.
    robustness_weights_ : ndarray of shape (n_samples,)
        From 0 for an outlier to 1.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> import numpy as np
    >>> from fastml.neighbors import LocallyWeightedRegression
    >>> x = np.linspace(0, 6, 200)[:, None]
    >>> LocallyWeightedRegression(tau=0.1, degree=2).fit(x, np.sin(x[:, 0])).predict([[np.pi / 6]]).round(4)
    array([0.5])
    """

    _rules: ClassVar = {
        "kernel": rules.NONE | rules.one_of("gaussian", "tricube"),
        "tau": rules.NONE | rules.number("a number from 1e-100 to 1e100", lambda value: 1e-100 <= value <= 1e100),
        "span": rules.NONE | rules.number("a share in (0, 1]", lambda value: 0 < value <= 1),
        "degree": rules.Rule("0, 1 or 2", lambda value: rules.integer(0).allows(value) and value <= 2),
        "robust_iterations": rules.integer(0),
    }

    def __init__(
        self,
        kernel: str | None = None,
        *,
        tau: float | None = None,
        span: float | None = None,
        degree: int = 1,
        robust_iterations: int = 0,
    ) -> None:
        self.kernel = kernel
        self.tau = tau
        self.span = span
        self.degree = degree
        self.robust_iterations = robust_iterations

    def _from_format_1(self, state: dict[str, Any]) -> None:
        if "_data" in state:
            state.update(scale_=np.ones(state["n_features_in_"]), _origin=np.zeros(state["n_features_in_"]))

    def _points(self, X: Array) -> Array:
        return np.asarray((X - self._origin) * self.scale_)

    @fitting
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Keep the rows, choose any bandwidth that is not given, and make the robustness passes.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        X = fit_features(self, X)
        tricube = self.kernel == "tricube" or (self.kernel is None and self.span is not None)
        if (self.tau if tricube else self.span) is not None:
            raise ValueError("tau belongs to kernel='gaussian' and span to kernel='tricube'; give only one of them.")
        n, d = X.shape
        if (terms := (1, 1 + d, (d + 1) * (d + 2) // 2)[self.degree]) > MOST_TERMS:
            raise ValueError(f"degree={self.degree} gives {terms:,} terms, over {MOST_TERMS:,}. Use fewer columns.")
        y, weights = real_targets(y, n, several=False), sample_weights(sample_weight, n)
        X, weights = to_dense(X).astype(float, copy=False), np.ones(n) if weights is None else weights
        self.scale_ = np.ones(d)
        self._origin = np.zeros(d)
        if not (tricube or self.tau) and d > 1:
            _, self._origin, variances = column_spread(X, weights)
            np.divide(np.sqrt(variances.max()), np.sqrt(variances), out=self.scale_, where=variances > 0)
            X = self._points(X)
        rows = X[:, 0].argsort(kind="stable")
        rows = rows[weights[rows] > 0]
        smoother = Smoother(X[rows], y[rows], weights[rows], np.ones(len(rows)), 0, self.span or 2 / 3, self.degree)
        self.tau_ = None if tricube else self.tau or _best_bandwidth(smoother)
        smoother.tau = self.tau_ or 0
        for _ in range(self.robust_iterations):
            smoother = smoother.reweighted()
        self._data = (
            smoother.X,
            smoother.y,
            smoother.weights,
            smoother.robustness,
            smoother.tau,
            smoother.span,
            self.degree,
        )
        self.robustness_weights_ = np.zeros(n)
        self.robustness_weights_[rows] = smoother.robustness
        return self

    @rowwise
    def predict(self, X: Data) -> Array:
        """Fit a polynomial around each row, and give its value there.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        X = known_features(self, X)
        smoother = Smoother(*self._data)
        return np.concatenate([smoother.at(self._points(to_dense(X[rows]))) for rows in row_blocks(*X.shape)])


def _best_bandwidth(smoother: Smoother) -> float:
    """Narrow it from the data's whole width until the held-out error has stopped falling."""
    table, codes = np.unique(np.column_stack([smoother.X, smoother.y]), axis=0, return_inverse=True)
    X, y, weights = table[:, :-1].copy(), table[:, -1], np.bincount(codes.ravel(), smoother.weights)
    width = np.sqrt(column_spread(X, weights).variance.sum())
    if not width:
        return 1.0
    y = y / 2.0 ** np.frexp(np.ptp(y))[1]  # exactly, to a unit in which squared errors stay in range
    # A held-out row's copies are held out too, or they would leak its target, unless they are replicates.
    replicates = weights >= REPLICATES if len(X) <= FEW_POINTS else np.zeros(len(X), bool)
    folds = []
    shuffled = np.random.default_rng(0).permutation(len(X))
    for fold in range(min(FOLDS, len(X), -(-FOLDS * MOST_HELD_OUT // len(X)))):
        held = shuffled[fold::FOLDS][:MOST_HELD_OUT]
        kept = np.ones(len(X), bool)
        kept[held] = replicates[held]
        folds.append(
            (held, replace(smoother, X=X[kept], y=y[kept], weights=weights[kept], robustness=np.ones(kept.sum())))
        )

    def error(held: Array, rest: Smoother) -> float:
        """An isolated row is an extrapolation, which must not outweigh all the others."""
        return float(weights[held] @ (rest.at(X[held]).clip(y.min(), y.max()) - y[held]) ** 2)

    errors: dict[float, float] = {}
    for tau in 4 * width * NARROWING ** np.arange(60):
        errors[tau] = sum(error(held, replace(rest, tau=tau)) for held, rest in folds)
        best = min(errors, key=errors.__getitem__)
        if tau < best * NARROWING**3 and (errors[tau] > 1.2 * errors[best] or tau < best * NARROWING**12):
            break
    return float(best)
