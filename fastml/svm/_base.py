"""What the kernel machines share: the kernel, the solver's settings, and the decision function."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted, validate_data

from fastml._backend import kernels
from fastml._backend.threads import check_cancelled, side_by_side, thread_limit
from fastml._base import rules
from fastml._base.driver import warn
from fastml._base.estimator import Estimator
from fastml._base.input.features import (
    as_matrix,
    fit_features,
    known_features,
    row_blocks,
    same_storage,
    take_rows,
    to_dense,
)
from fastml._base.input.sparsity import as_configured
from fastml._base.models.linear import affine_scores
from fastml._base.search.protocol import SharesWork, attempt
from fastml._base.search.sharing import adopt, learned, siblings, takes_only_weights
from fastml._base.stats.moments import Spread, column_spread, sample_rows
from fastml._solvers.box_qp import BoxQP, Reuse, Solved
from fastml._types.arguments import Kernel, SMOSettings
from fastml._types.enums import Formula
from fastml._typing import Array, Data, Matrix
from fastml.svm._coefficients import Coefficients
from fastml.svm._expansions import merged_expansion

FORMULAS = {
    "rbf": Formula.RBF,
    "linear": Formula.LINEAR,
    "poly": Formula.POLYNOMIAL,
    "sigmoid": Formula.SIGMOID,
    "precomputed": Formula.PRECOMPUTED,
}
# Without max_iter, a problem gets this many pair updates: enough for C = 1,000 on scaled data, yet it never hangs.
LEAST_UPDATE_LIMIT = 10_000_000
UPDATES_PER_ROW = 5_000
# Over the kernel's variation, this bound stands for C = inf: float64 cannot resolve a margin that needs more.
HARD_BOUND = 1e12
KERNEL_PARAMETERS = "gamma", "degree", "coef0"
MOST_DECISIONS = 2**22  # values that are held at a time


class KernelMachine(SharesWork, Estimator):
    _rules: ClassVar = {
        "kernel": rules.one_of(*FORMULAS) | rules.CALLABLE,
        "degree": rules.integer(0),
        "gamma": rules.one_of("scale", "auto") | rules.NON_NEGATIVE,
        "coef0": rules.REAL,
        "tol": rules.POSITIVE,
        "shrinking": rules.FLAG,
        "cache_size": rules.POSITIVE,
        "verbose": rules.VERBOSE,
        "max_iter": rules.integer(-1),
    }
    kernel: str | Callable[[Any, Any], Any]
    degree: int
    gamma: str | float
    coef0: float
    tol: float
    shrinking: bool
    cache_size: float
    verbose: bool
    max_iter: int
    support_vectors_: Any
    dual_coef_ = Coefficients()
    coef_ = Coefficients()
    _sparse_coefficients = False  # whether a fit on sparse X keeps them in sparse matrices
    _weighs_scale = True  # whether gamma="scale" takes the variance under the rows' weights

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags

    def _training_data(self, X: Data) -> tuple[Any, Matrix]:
        """What support vectors are picked from, and what the solver reads: the features or a kernel matrix."""
        if callable(self.kernel):  # only the kernel need understand the samples: they may be strings or graphs
            self._forget()
            validate_data(self, X, skip_check_array=True, ensure_2d=False)
            samples = X
            K = to_dense(as_matrix(self.kernel(X, X), "kernel(X, X)"))
            if len(getattr(X, "shape", ())) == 2:
                self.n_features_in_ = X.shape[1]
        else:
            samples = K = fit_features(self, X)
            if self.kernel != "precomputed":
                return samples, K
            _require_dense(K)
        if K.shape != (_count(samples),) * 2:
            raise ValueError(f"A kernel matrix must be square, with a row for each sample; got shape {K.shape}.")
        return samples, K

    def _solver(
        self, X: Matrix, weights: Array | None, mass: float, reuse: Reuse, *, movable: bool = True, unit: float = 1
    ) -> BoxQP:
        """``movable`` says that the coefficients sum to zero, so that even a linear kernel may be centred.

        ``tol`` is in units of ``unit``, or of the most that coefficients whose sizes sum to ``mass`` can make the
        decision function vary, if that is less: under a coarser one, any start would pass for the optimum.
        """
        formula = Formula.PRECOMPUTED if callable(self.kernel) else FORMULAS[self.kernel]
        n, d = X.shape
        if reuse.spread is None and formula != Formula.PRECOMPUTED:
            reuse.spread = column_spread(X, weights)
        spread = reuse.spread
        gamma = 1 / d if isinstance(self.gamma, str) else float(self.gamma)
        origin = np.zeros(d)
        if spread is not None:
            if self.gamma == "scale":
                scale = spread if weights is None or self._weighs_scale else column_spread(X, None)
                gamma /= float(scale.variance.mean() + scale.mean.var()) or gamma
            if isinstance(X, np.ndarray) and (formula == Formula.RBF or (formula == Formula.LINEAR and movable)):
                origin = spread.mean
        self._kernel = (int(formula), gamma, float(self.coef0), float(self.degree))
        limit = self.max_iter if self.max_iter >= 0 else max(LEAST_UPDATE_LIMIT, UPDATES_PER_ROW * n)
        level, variation = _kernel_sizes(X, weights, Kernel(*self._kernel), spread)
        unit = min(unit, mass * variation if mass and variation else unit)
        if not movable and level > 0:  # the boundary lies at about mass * level, and far from the data the sum is zero
            unit = min(unit, mass * level)
        settings = SMOSettings(self.tol * unit, limit, 0, self.cache_size * 2**20, bool(self.shrinking))
        return BoxQP(X, Kernel(*self._kernel), origin, settings, self.verbose, reuse)

    def _hard_bound(self, solver: BoxQP, weights: Array | None) -> float:
        return HARD_BOUND / (_kernel_sizes(solver.X, weights, solver.kernel, solver.reuse.spread)[1] or 1)

    def _keep(
        self,
        samples: Any,
        solver: BoxQP,
        solved: Sequence[Solved],
        support: Array,
        dual_coef: Array,
        hard_bound: float | None = None,
    ) -> None:
        """Set the fitted attributes. Each of ``solved`` need hold only its support vectors."""
        self.support_ = support.astype(np.int32)
        self.dual_coef_ = dual_coef
        self.shape_fit_ = solver.X.shape
        if self.kernel == "precomputed":
            self.support_vectors_ = np.empty((0, 0), solver.X.dtype)
        else:
            self.support_vectors_ = take_rows(samples, support)
        self.intercept_ = np.array([one.outcome.intercept for one in solved])
        self.kkt_gap_ = np.array([one.outcome.kkt_gap for one in solved])
        self.duality_gap_ = np.array([one.outcome.duality_gap for one in solved])
        self.n_iter_: Any = np.array([one.outcome.updates for one in solved], int)
        self._precise = any(one.precise for one in solved)
        if self.kernel == "linear":
            centered = solver.X[support].astype(float)
            centered = centered - solver.origin if isinstance(centered, np.ndarray) else centered
            place = np.empty(solver.X.shape[0], np.intp)
            place[support] = np.arange(len(support))
            self.coef_ = np.array([one.beta @ centered[place[one.rows]] for one in solved])
            self.intercept_ -= self.coef_ @ solver.origin
        if self._sparse_coefficients and sparse.issparse(solver.X):
            self.dual_coef_ = as_configured(dual_coef)
            if self.kernel == "linear":
                self.coef_ = as_configured(self.coef_)

        self.fit_status_ = int(not all(one.converged for one in solved))
        if hard_bound is not None and (self.fit_status_ or (abs(dual_coef) >= hard_bound).any()):
            self.fit_status_ = 1
            warn(
                f"{type(self).__name__} found no fit without any loss, which C=inf asks for, in "
                f"{self.n_iter_.max():,} pair updates. With this kernel there may be none. Give C a finite value."
            )
        elif self.fit_status_:
            warn(
                f"{type(self).__name__} stopped after {self.n_iter_.max():,} pair updates with a KKT gap of "
                f"{self.kkt_gap_.max():.3g}, above the tolerance of {solver.settings.tol:.3g}. Scale the features, "
                "for example with StandardScaler; or lower C, or raise max_iter."
            )

    def _keep_single(self, samples: Any, solver: BoxQP, solved: Solved, hard_bound: float | None = None) -> None:
        solved = only_support(solved)
        self._keep(samples, solver, [solved], solved.rows, solved.beta[None], hard_bound)
        self.n_support_ = np.array([len(solved.rows)], np.int32)
        self.n_iter_ = self.n_iter_.item()

    def _layout(self) -> tuple[Array, Array]:
        """The groups of support vectors, and the output to which each row of their coefficients adds."""
        return _one_group(self.dual_coef_.shape[1])

    def _queries(self, X: Data) -> Matrix:
        """Features, or kernel values against the training rows or the support vectors."""
        if not callable(self.kernel):
            X = known_features(self, X)
            return _require_dense(X) if self.kernel == "precomputed" else X
        check_is_fitted(self)
        validate_data(self, X, reset=False, skip_check_array=True, ensure_2d=False)
        if not len(self.support_):
            return np.zeros((_count(X), 0))
        K = to_dense(as_matrix(self.kernel(X, self.support_vectors_), "kernel(X, support_vectors_)"))
        if K.shape[1] != len(self.support_):
            raise ValueError(
                f"kernel(X, Y) must have a column for each of Y's {len(self.support_)} rows; got {K.shape}."
            )
        return K

    def _decide_block(self, X: Matrix) -> Array:
        if self.kernel == "linear":
            return affine_scores(X, self.coef_, self.intercept_)
        if not len(self.support_):
            return np.tile(self.intercept_, (X.shape[0], 1))
        fitted_dtype = X.dtype if callable(self.kernel) else self.support_vectors_.dtype
        dtype = np.dtype(float) if self._precise else np.promote_types(X.dtype, fitted_dtype)
        if self.kernel == "precomputed" or callable(self.kernel):
            X, Y = X.astype(dtype, copy=False), self.support_.astype(np.intp)
            Y = np.arange(len(Y)) if callable(self.kernel) else Y
        else:
            X, Y = same_storage(X, as_matrix(self.support_vectors_, "support_vectors_", finite=False), dtype)
        coefficients = to_dense(self.dual_coef_).astype(dtype, copy=False)
        sums = kernels.pairwise.kernel_expansion(X, Y, Kernel._make(self._kernel), coefficients, *self._layout())
        return np.asarray(sums + self.intercept_)

    def _decisions(self, X: Data, finish: Callable[[Array], Array]) -> Array:
        """``finish`` of each problem's decision function, a block of rows at a time, since classes make many pairs."""
        X = self._queries(X)
        width = len(self.intercept_) + (X.size // X.shape[0]) // 4
        if X.shape[0] * width <= MOST_DECISIONS:
            return finish(self._decide_block(X))
        blocks = row_blocks(X.shape[0], width, MOST_DECISIONS)
        return np.concatenate([finish(self._decide_block(X[rows])) for rows in blocks])

    def _fit(self, samples: Any, X: Matrix, y: Data, sample_weight: Data, reuse: Reuse) -> Self:
        """Finish a fit on what ``_training_data`` gave."""
        raise NotImplementedError

    def _looseness(self) -> float:
        """Grows as the regularisation weakens."""
        raise NotImplementedError

    def _finish(self, method: str, decisions: Array) -> Array:
        """What that method makes of the problems' decision functions."""
        raise NotImplementedError

    def _ignores_its_start(self) -> bool:
        """Whether the dual is certainly convex, and will be solved to the end."""
        convex = self.kernel in ("rbf", "linear") or (self.kernel == "poly" and self.coef0 >= 0)
        return convex and self.max_iter < 0 and self._looseness() < np.inf

    @classmethod
    def _fit_together(cls, models: Sequence[Self], X: Data, y: Data, **params: Any) -> Sequence[Self | Exception]:
        """A kind of kernel has one table of distances or products. Each kernel's models go from the stiffest on."""
        if len(models) == 1 or not takes_only_weights(y, params):
            return super()._fit_together(models, X, y, **params)
        results: dict[int, Self | Exception] = {}
        for kind in siblings(models, "kernel"):
            results |= cls._fit_one_kind(kind, X, y, params.get("sample_weight"))
        return [results[id(model)] for model in models]

    @classmethod
    def _fit_one_kind(cls, models: list[Self], X: Data, y: Data, sample_weight: Data) -> dict[int, Self | Exception]:
        """Each model's result, by its id. The first fit decides on the table, and then the kernels run side by side."""
        samples, matrix = models[0]._training_data(X)
        features = learned(models[0])
        results: dict[int, Self | Exception] = {}

        def fit(model: Self, reuse: Reuse, fits_left: int) -> None:
            check_cancelled()
            reuse.fits_left = fits_left
            if not model._ignores_its_start():
                reuse.last = []
            adopt(model, features)
            results[id(model)] = attempt(model._fit, samples, matrix, y, sample_weight, reuse)

        def take_turns(_: int) -> None:
            """Advance the waiting paths by a fit each, so that they all end at about the same time."""
            while True:
                try:
                    (model, *later), reuse = waiting.popleft()
                except IndexError:  # the other threads hold what is left
                    return
                fit(model, reuse, len(later))
                if later:
                    waiting.append((later, reuse))

        (first, *rest), *others = (sorted(path, key=cls._looseness) for path in siblings(models, *KERNEL_PARAMETERS))
        reuse = Reuse()
        fit(first, reuse, len(models) - 1)
        tasks = [(rest, reuse), *((path, reuse.branch()) for path in others)]
        waiting = deque(task for task in reversed(tasks) if task[0])  # a grid's last kernels are its slowest
        side_by_side(take_turns, range(min(len(waiting), thread_limit())))
        return results

    @classmethod
    def _answer_together(cls, models: Sequence[Self], method: str, X: Data) -> Iterable[Array | Exception]:
        """Models of one kernel evaluate it once, on all their support vectors."""
        expanding = [one for one in models if one.kernel in ("rbf", "poly", "sigmoid") and len(one.support_)]
        if len(expanding) < 2 or hasattr(models[0], "_named_columns"):
            return super()._answer_together(models, method, X)
        queries = expanding[0]._queries(X)
        if queries.shape[0] * sum(len(one.intercept_) for one in expanding) > MOST_DECISIONS:
            return super()._answer_together(models, method, X)
        decisions: dict[int, Array] = {}
        for group in siblings(expanding, "_kernel", "_problem_count"):
            check_cancelled()
            decisions.update(zip(map(id, group), merged_expansion(group, queries), strict=True))
        return (
            attempt(one._finish, method, decisions[id(one)])
            if id(one) in decisions
            else attempt(getattr(one, method), X)
            for one in models
        )

    @property
    def _problem_count(self) -> int:
        return len(self.intercept_)


def _kernel_sizes(X: Matrix, weights: Array | None, kernel: Kernel, spread: Spread | None) -> tuple[float, float]:
    """Roughly, the kernel's value for two different rows, and by how much that for a row with itself differs."""
    if spread is None:
        rows = np.unique(sample_rows(X.shape[0], weights))
        block = X[np.ix_(rows, rows)].astype(float)
        own = block.diagonal().mean()
        other = (block.sum() - block.trace()) / max(1, block.size - len(rows))
        return float(max(other, own / X.shape[0])), float(abs(own - other))
    variance = spread.variance.sum()
    if kernel.formula == Formula.RBF:
        exponent = -2 * kernel.gamma * variance
        return max(float(np.exp(exponent)), 1 / X.shape[0]), float(-np.expm1(exponent))
    product = float(spread.mean @ spread.mean)
    if kernel.formula == Formula.LINEAR:
        return product + variance, variance
    arguments = kernel.gamma * np.array([product, product + variance]) + kernel.coef0
    with np.errstate(over="ignore", invalid="ignore"):  # the solver reports an overflow
        other, own = np.tanh(arguments) if kernel.formula == Formula.SIGMOID else arguments**kernel.degree
        return float(own), float(abs(own - other))


@lru_cache
def _one_group(size: int) -> tuple[Array, Array]:
    return np.array([0, size]), np.zeros((1, 1), np.intp)


def only_support(solved: Solved) -> Solved:
    used = solved.beta != 0
    return solved._replace(rows=solved.rows[used], beta=solved.beta[used], fitted=solved.fitted[used])


def weighted_rows(weights: Array | None, n: int) -> tuple[Array, Array]:
    """The rows of positive weight, and their weights."""
    rows = np.arange(n) if weights is None else np.flatnonzero(weights)
    return rows, np.ones(n) if weights is None else weights[rows]


def _count(samples: Data) -> int:
    return int(samples.shape[0]) if hasattr(samples, "shape") else len(samples)


def _require_dense(K: Matrix) -> Matrix:
    if not isinstance(K, np.ndarray):
        raise TypeError("A precomputed kernel must be dense: sparse input is not supported. Use .toarray().")
    return K
