"""Linear models as one batch: many problems over one X, each a set of weighted rows.

The batch takes the plain routes. It declines a problem that needs a careful one, a warning or an error, and the caller
gives that problem to the estimator's own ``fit``.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from fastml._backend import kernels
from fastml._base.input.features import as_matrix, require_finite, to_dense
from fastml._base.input.frames import is_instance
from fastml._base.input.targets import class_weights, encode_labels, per_row
from fastml._base.models.linear import affine_scores, all_single
from fastml._base.search.metrics import mean_of, mean_square_of, r_squared, variance_of
from fastml._base.stats.inference import NoStatistics
from fastml._solvers.glm.families import inverse_link, out_of_range
from fastml._solvers.glm.objective import SQUARED_ERROR
from fastml._solvers.lstsq.fit_statistics import LeastSquaresStatistics
from fastml._solvers.lstsq.least_squares import ITERATIVE
from fastml._types.batch import LinearCost, Problems
from fastml._types.enums import Answer, Link
from fastml._typing import Array, Data, Matrix
from fastml.linear_model._glm import GeneralizedLinearModel
from fastml.linear_model._glm_families import GammaRegressor, PoissonRegressor, TweedieRegressor
from fastml.linear_model._lasso import ElasticNet, Lasso
from fastml.linear_model._least_squares import LinearRegression, Ridge
from fastml.linear_model._logistic import BERNOULLI, LogisticRegression

GLMS = (GeneralizedLinearModel, PoissonRegressor, GammaRegressor, TweedieRegressor)
NEWTON = ("auto", "newton", "newton-cholesky", "sag", "saga")  # the names of the route that a batch takes
MOST_UNKNOWNS = 256  # beyond which a single fit's factorisations and working sets outweigh its Python
MOST_VALUES = 2**21  # of one problem, which one thread copies and fits; a single fit shares out a larger one
ROW_OVERHEAD = 12  # values that it keeps beside each row: the target, the weight, padding and so on
LOWEST = -1e300  # stands for the intercept of an absent class, where scores must be finite
ONE_CLASS = "A classifier needs at least two classes of positive weight; got 1 class."
IN_A_BATCH = NoStatistics("it was fitted in a batch, which keeps only coefficients. Fit it on its own rows.")


def _cost_of(model: Any) -> LinearCost | None:
    """None for what a batch cannot fit: another class, even a subclass, a solver by name, or penalty factors."""
    kind = type(model)
    if kind not in (LinearRegression, Ridge, Lasso, ElasticNet, LogisticRegression, *GLMS):
        return None
    model._check_parameters()
    if getattr(model, "penalty_factor", None) is not None:
        return None
    cost = LinearCost(SQUARED_ERROR, bool(model.fit_intercept), positive=bool(getattr(model, "positive", False)))
    if kind in (LinearRegression, Ridge):
        alpha = getattr(model, "alpha", 0)
        plain = model.solver not in ITERATIVE and np.ndim(alpha) == 0
        return cost._replace(l2=alpha, closed_form=not cost.positive, tolerance=1e-12) if plain else None
    if getattr(model, "solver", "auto") not in NEWTON or getattr(model, "family", "") == "negative_binomial":
        return None
    cost = cost._replace(tolerance=model.tol**2, max_iter=model.max_iter)
    if kind is LogisticRegression:
        if model._has_callbacks or not model.max_iter or model._conflict():
            return None
        l1, l2, *_ = model._uniform_penalty()
        return cost._replace(loss=BERNOULLI, l1=l1, l2=l2, balanced=model.class_weight == "balanced")
    cost = cost._replace(l1=model.alpha * model.l1_ratio, l2=model.alpha * (1 - model.l1_ratio), per_weight=True)
    return cost._replace(loss=model._loss()) if kind in GLMS else cost


def _floats(values: Data, n: int, most_dimensions: int = 1) -> Array:
    """They may be NaN or infinite, which spoils only the problems that have those rows."""
    array = np.full(n, values) if np.isscalar(values) else np.asarray(values)
    if array.dtype == object and is_instance(values, "pandas", "Series") and values.dtype.kind in "biuf":
        array = values.to_numpy(float, na_value=np.nan)
    if array.dtype.kind not in "biuf" or np.ma.is_masked(values) or not 0 < array.ndim <= most_dimensions:
        raise ValueError("These are not plain numbers.")
    if len(array) != n or not array.size:
        raise ValueError("These do not match X.")
    return np.require(array, float, ["C", "A"])


def coefficients_of(model: Any) -> Array:
    """[coef_, intercept_] for each output; of a pipeline, its last step's."""
    model = model[-1] if isinstance(model, Pipeline) else model
    coef = np.atleast_2d(to_dense(model.coef_))
    return np.column_stack([coef, np.broadcast_to(getattr(model, "intercept_", 0), len(coef))])


class LinearFits(NamedTuple):
    """The models of a batch. It is stored as a dict, so the fields' names must stay."""

    W: Array  # (problems, outputs, d + 1), the intercepts last; NaN if declined. An absent class's intercept is -inf.
    iterations: Array  # 0 if declined
    ranks: Array
    classes: Array | None
    flat: bool  # y was a vector
    single: bool  # all the data were float32

    @classmethod
    def like(cls, model: Any, count: int, classes: Array | None) -> Self:
        """An empty table for ``count`` models like this one, of any class. An AttributeError if it has no ``coef_``."""
        outputs, width = coefficients_of(model).shape
        if classes is not None and outputs not in (1, len(model.classes_)):  # as for pairs of classes
            classes = None
        if classes is not None:
            outputs = len(classes) if len(classes) > 2 else 1
        zeros = np.zeros(count, np.int32)
        return cls(np.full((count, outputs, width), np.nan), zeros, zeros, classes, True, False)

    def put(self, index: int, model: Any) -> None:
        """Enter a model that was fitted alone."""
        W = coefficients_of(model)
        if self.classes is None or len(self.classes) <= 2:
            self.W[index] = W.reshape(self.W.shape[1:])  # so that no other shape is broadcast
            return
        self.W[index] = np.append(np.zeros(W.shape[1] - 1), -np.inf)
        self.W[index, self.classes.searchsorted(model.classes_)] = W if len(W) > 1 else np.vstack([0 * W, W])

    def coefficients(self) -> tuple[Array, Array]:
        """Each problem's ``coef_`` and ``intercept_``, without an axis for a lone output. An absent class has NaN."""
        W = np.where(np.isinf(self.W[..., -1:]), np.nan, self.W) if self.W.shape[1] > 1 else self.W[:, 0]
        return W[..., :-1], W[..., -1]

    def model(self, index: int, estimator: Any, names: Array | None) -> Any:
        """A clone of the estimator, with the attributes of a fit to one problem."""
        model = clone(estimator)
        W = self.W[index]
        iterations = int(self.iterations[index])
        model.n_features_in_ = W.shape[1] - 1
        if names is not None:
            model.feature_names_in_ = names.copy()
        model._single = self.single
        if self.classes is not None:
            present = np.isfinite(W[:, -1]) if len(W) > 1 else np.ones(2, bool)
            model.classes_ = self.classes[present]
            W = W[present][int(present.sum() == 2) :] if len(W) > 1 else W
        flat = self.classes is None and len(W) == 1 and (self.flat or type(model) is not LinearRegression)
        model.coef_ = W[0 if flat else slice(None), :-1].copy()
        model.intercept_ = W[0, -1] if self.flat and self.classes is None else W[:, -1].copy()
        if isinstance(model, LinearRegression | Ridge):
            model._seen = None
        if isinstance(model, LinearRegression):
            model.n_iter_ = 1
            model._findings = LeastSquaresStatistics(None, IN_A_BATCH).to_state()
            model.rank_ = int(self.ranks[index])
        elif isinstance(model, Ridge):
            model.n_iter_ = np.ones(len(W), int)
            model.solver_ = "cholesky"
        elif isinstance(model, ElasticNet):
            model.n_iter_ = iterations
        else:
            model.n_iter_ = iterations if self.classes is None else np.array([iterations], np.int32)
            l1 = model.l1_ratio if self.classes is None else model._uniform_penalty().l1
            model.solver_ = "proximal-newton" if l1 else "newton"
            model._evidence = IN_A_BATCH.to_state()
        return model

    def answer(self, estimator: Any, method: str, X: Matrix, codes: Array, offset: Data = None) -> Array:
        """What the method of model ``codes[i]`` gives for row i: "predict", "predict_proba" or "decision_function"."""
        if offset is not None and type(estimator) not in GLMS:
            raise TypeError(f"{type(estimator).__name__} takes no offset.")
        scores = kernels.batch.own_scores(X, codes, self.W)
        if not kernels.columns.all_finite(scores.ravel()):
            require_finite(X)
        single = self.single and X.dtype == np.float32 and offset is None
        if self.classes is not None and method == "predict":
            return self.classes.take(kernels.answers.of_scores(scores, Answer.BEST, False))
        if method == "predict_proba":
            return kernels.answers.of_scores(scores, Answer.PROBABILITIES, single)
        if scores.shape[1] == 1 and (self.flat or type(estimator) is not LinearRegression):
            scores = scores[:, 0]
        if offset is not None:
            scores += per_row(offset, len(scores), "offset")
        link = estimator._loss().link if type(estimator) in GLMS else Link.IDENTITY
        return inverse_link(scores, link).astype(np.float32 if single else float, copy=False)


class LinearBatch(NamedTuple):
    """An estimator's cost and its data, read once for any number of problems."""

    cost: LinearCost
    X: Matrix
    Y: Array  # (targets, n); class codes for a classifier
    row_weights: Array | None
    weights: Array | None  # those times any class weights
    offset: Array | None
    classes: Array | None
    flat: bool
    single: bool

    @property
    def most_rows(self) -> int:
        pairs = max(self.cost.classes * (self.cost.classes - 1) // 2, 1)  # a softmax's Hessian makes a pass for each
        return int(MOST_VALUES // ((self.X.shape[1] + ROW_OVERHEAD) * pairs))

    def with_one_class(self, problems: Problems) -> Array:
        """Which of these groups can have no classifier. Where a class is rare, most small groups are such."""
        if self.classes is None:
            return np.zeros(len(problems.starts) - 1, bool)
        labels = self.Y[0, problems.rows]
        firsts = problems.starts[:-1]
        return np.asarray(np.minimum.reduceat(labels, firsts) == np.maximum.reduceat(labels, firsts))

    def fit(self, problems: Problems, start: Array | None = None) -> LinearFits:
        """``start`` is coefficients near those of every problem, with a row for each output."""
        starts = [None] * len(self.Y) if start is None else np.split(start, len(self.Y))
        fits = [
            kernels.batch.fit_linear(self.X, y, self.weights, self.offset, problems, self.cost, guess, self.most_rows)
            for y, guess in zip(self.Y, starts, strict=True)
        ]
        W, iterations, ranks = fits[0]
        if len(fits) > 1:
            W = np.concatenate([fit[0] for fit in fits], axis=1)
            iterations = iterations * np.all([fit[1] for fit in fits], axis=0)
            W[iterations == 0] = np.nan
        return LinearFits(W, iterations, ranks, self.classes, self.flat, self.single)

    def scores(self, estimator: Any, fits: LinearFits, tested: Array) -> Array:
        """Each model's accuracy or R squared, on the rows that its row of ``tested`` marks. NaN if there is none."""
        fitted = np.flatnonzero(fits.iterations)
        scores = np.full(len(fits.W), np.nan)
        if not len(fitted):
            return scores
        W = fits.W[fitted].reshape(-1, fits.W.shape[2])
        answers = affine_scores(self.X, W[:, :-1], W[:, -1].clip(LOWEST)).reshape(self.X.shape[0], len(fitted), -1)
        weights = np.ascontiguousarray(tested[fitted].T)
        if self.row_weights is not None:
            weights = weights * self.row_weights[:, None]
        with np.errstate(invalid="ignore", divide="ignore"):
            if self.classes is None:
                means = inverse_link(answers, self.cost.loss.link)
                each = [_r2_scores(y, means[..., target], weights) for target, y in enumerate(self.Y)]
                scores[fitted] = np.mean(each, axis=0)
            else:
                codes = self.Y[0, :, None]
                right = (answers[..., 0] > 0) == (codes > 0) if len(self.classes) == 2 else answers.argmax(2) == codes
                scores[fitted] = mean_of(right, weights)
        return scores


def _r2_scores(y: Array, predictions: Array, weights: Array) -> Array:
    """For each column of predictions and weights. NaN for one that has fewer than two rows."""
    scores = r_squared(mean_square_of(y[:, None] - predictions, weights), variance_of(y, weights))
    return np.where(np.count_nonzero(weights, axis=0) > 1, scores, np.nan)


def _read(estimator: Any, cost: LinearCost, X: Matrix, y: Data, params: Mapping[str, Data]) -> LinearBatch:
    n = X.shape[0]
    weights, offset = (_floats(params[name], n) if name in params else None for name in ("sample_weight", "offset"))
    if type(estimator) is LogisticRegression:
        classes, codes = encode_labels(y, n)
        both = weights
        if isinstance(estimator.class_weight, Mapping):
            both = class_weights(estimator.class_weight, classes, codes, None)[codes] * (1 if both is None else both)
        cost = cost._replace(classes=len(classes))
        return LinearBatch(
            cost, X, codes.astype(float)[None], weights, both, None, classes, True, X.dtype == np.float32
        )
    targets = _floats(None if np.isscalar(y) else y, n, 1 if type(estimator) in GLMS else 2)
    if type(estimator) in GLMS:
        targets = np.where(out_of_range(targets, cost.loss), np.nan, targets)
    Y = np.ascontiguousarray(targets.reshape(n, -1).T)
    return LinearBatch(cost, X, Y, weights, weights, offset, None, targets.ndim == 1, all_single(X, y))


def linear_batch(estimator: Any, X: Data, y: Data, params: Mapping[str, Data]) -> LinearBatch | None:
    """The batch for ``estimator.fit(X, y, **params)``, or None if each problem must be fitted alone."""
    cost = _cost_of(estimator)
    if cost is None or set(params) - {"sample_weight", "offset" if type(estimator) in GLMS else "sample_weight"}:
        return None
    matrix = as_matrix(X, finite=False)
    try:
        batch = _read(estimator, cost, matrix, y, params)
    except ValueError:  # each problem's own fit reads such vectors, or names their fault
        return None
    outputs = batch.cost.classes if batch.cost.classes > 2 else 1
    if outputs * (matrix.shape[1] + 1) > MOST_UNKNOWNS or (outputs > 1 and estimator.multi_class == "ovr"):
        return None
    return batch
