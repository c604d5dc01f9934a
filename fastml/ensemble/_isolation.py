"""Isolation forests."""

import math
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import entr
from sklearn.base import OutlierMixin

from fastml._backend.threads import thread_limit
from fastml._base import rules
from fastml._base.chunks.reading import rowwise
from fastml._base.driver import progress, warn
from fastml._base.estimator import fitting
from fastml._base.input.features import fit_features, row_blocks
from fastml._base.input.targets import sample_weights
from fastml._base.walking import Walker
from fastml._solvers.trees.binning import rank_columns
from fastml._solvers.trees.exact import TREES_PER_THREAD, grow_trees
from fastml._solvers.trees.grown import Grown, shares
from fastml._types.growth import GrowthRules
from fastml._types.trees import LEAF
from fastml._typing import Array, Data, Matrix, Seed
from fastml.ensemble._forest import ENSEMBLE_RULES, further_seeds
from fastml.tree import DecisionTreeRegressor
from fastml.tree._base import PORTION, GrownModel, refuse_infinity

USUAL_SAMPLE = 256  # the paper's: more rows hide anomalies among each other
USUAL_OFFSET = -0.5  # the score of a path of average length


def average_path(rows: Any) -> Array:
    """The expected number of random splits that isolate one of so many rows."""
    many = np.maximum(rows, 2)
    harmonic = np.log(many - 1) + np.euler_gamma
    return np.asarray(np.where(rows > 2, 2 * (harmonic - (many - 1) / many), rows - 1))


class IsolationForest(OutlierMixin, GrownModel):
    """Finds anomalies as the rows that few random splits isolate (Liu et al. 2008).

    Parameters
    ----------
    n_estimators : int, default=100
    max_samples : "auto", int or float, default="auto"
        How many rows each tree draws. "auto" is up to 256, and a float is a share of them.
    contamination : "auto" or float, default="auto"
        The share of the training rows to call anomalies. With "auto", those whose paths are shorter than average.
    max_features : int or float, default=1.0
        How many features each tree draws. A float is a share of them.
    bootstrap : bool, default=False
        Draw the rows with replacement.
    n_jobs : int, optional
        Has no effect; ``fastml.config`` sets the threads.
    random_state : int or RandomState, optional
    verbose : int, default=0
        Show a progress bar.
    warm_start : bool, default=False
        Keep the fitted trees, and add more up to ``n_estimators``.

    Attributes
    ----------
    estimators_ : list of DecisionTreeRegressor
        Each predicts a path's length from its own features.
    estimator_ : DecisionTreeRegressor
        An unfitted one.
    estimators_features_, estimators_samples_ : list of ndarray
        The features and rows that each tree drew.
    max_samples_ : int
    offset_ : float
        The score below which a row is an anomaly.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of how uneven the splits are: of a node's rows times 1 less its split's entropy in bits.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> from fastml.ensemble import IsolationForest
    >>> X = [[-1.1], [0.3], [0.5], [0.4], [100]]
    >>> IsolationForest(random_state=0).fit(X).predict([[0.4], [90]])
    array([ 1, -1])
    """

    _rules: ClassVar = ENSEMBLE_RULES | {
        "max_samples": rules.one_of("auto") | rules.integer(1) | PORTION,
        "contamination": rules.one_of("auto") | rules.number("a number in (0, 0.5]", lambda value: 0 < value <= 0.5),
        "max_features": rules.integer(1) | PORTION,
        "random_state": rules.SEED,
    }
    _samples: list[Array]
    _columns: list[Array]

    def __init__(
        self,
        *,
        n_estimators: int = 100,
        max_samples: float | str = "auto",
        contamination: float | str = "auto",
        max_features: float = 1.0,
        bootstrap: bool = False,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
        warm_start: bool = False,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_samples = max_samples
        self.contamination = contamination
        self.max_features = max_features
        self.bootstrap = bootstrap
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.warm_start = warm_start

    @fitting
    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Grow the trees.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            NaN marks a missing value.
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional
            A row's chance of being drawn is in proportion to it.

        Returns
        -------
        self
        """
        kept = [self._grown()] if self.warm_start and hasattr(self, "offset_") else []
        X = self._read(X) if kept else fit_features(self, X, finite=False, in_place=True)
        refuse_infinity(X)
        weights = sample_weights(sample_weight, X.shape[0])
        present = np.arange(X.shape[0]) if weights is None else np.flatnonzero(weights)
        chances = None if weights is None or not np.ptp(weights[present]) else shares(weights[present] / weights.max())
        self.max_samples_ = self._rows_drawn(len(present))
        if not kept:
            self._samples, self._columns = [], []
        seeds = further_seeds(self.random_state, len(self._samples), self.n_estimators)
        generators = list(map(np.random.default_rng, seeds))
        samples = [random.choice(present, self.max_samples_, self.bootstrap, chances) for random in generators]
        columns = list(map(self._draw_columns, generators))
        self._keep(Grown.join(kept + ([self._grow(X, seeds, samples, columns)] if len(seeds) else [])))
        self._samples = self._samples + samples
        self._columns = self._columns + columns
        self.offset_ = USUAL_OFFSET
        if not isinstance(self.contamination, str):
            self.offset_ = float(np.quantile(self._scores(X)[present], self.contamination))
        return self

    def _rows_drawn(self, n: int) -> int:
        if isinstance(self.max_samples, str):
            return min(USUAL_SAMPLE, n)
        if not isinstance(self.max_samples, Integral):
            return max(1, int(self.max_samples * n))
        if self.max_samples > n:
            warn(f"max_samples={self.max_samples} is more than the {n} rows, so each tree draws {n}.", UserWarning)
        return min(int(self.max_samples), n)

    def _draw_columns(self, random: np.random.Generator) -> Array:
        """Empty for all of them."""
        d = self.n_features_in_
        count = max(1, int(self.max_features * (1 if isinstance(self.max_features, Integral) else d)))
        if count > d:
            raise ValueError(f"max_features={count} is more than the {d} features.")
        return np.sort(random.choice(d, count % d, replace=False))

    def _depth(self) -> int:
        """That of a balanced tree of the rows drawn."""
        return math.ceil(math.log2(max(self.max_samples_, 2)))

    def _grow_batch(self, X: Matrix, seeds: Array, samples: list[Array], columns: Array) -> list[Grown]:
        """Only the rows that these trees drew are ranked."""
        rows, places = np.unique(samples, return_inverse=True)
        places = places.reshape(len(seeds), -1)
        trees = grow_trees(
            rank_columns(X[rows]),
            None,
            GrowthRules(max_depth=self._depth(), max_features=1, random_thresholds=True),
            seeds,
            lambda tree: np.bincount(places[tree], minlength=len(rows)),
            columns=columns if columns.size else None,
        )
        return [Grown(*tree) for tree in trees]

    def _grow(self, X: Matrix, seeds: Array, samples: list[Array], columns: list[Array]) -> Grown:
        """A node's value is the length of the path to it, and what its own rows would add."""
        parts = []
        with progress(type(self).__name__, len(seeds), self.verbose, "trees") as report:
            for batch in row_blocks(len(seeds), 1, TREES_PER_THREAD * thread_limit()):
                parts += self._grow_batch(X, seeds[batch], samples[batch], np.array(columns[batch]))
                report(len(parts), len(parts))
        grown = Grown.join(parts)
        trees = grown.trees._replace(value=average_path(grown.n_samples)[:, None])
        lengths = trees.value + Walker(trees._asdict(), X.shape[1]).depths()[:, None]
        return grown._replace(trees=trees._replace(value=lengths))

    def _scores(self, X: Matrix) -> Array:
        scores = self._tree_sums(X)[:, 0]
        average = len(self._samples) * average_path(self.max_samples_)
        if not average:  # a single row, which says nothing
            return np.full(len(scores), USUAL_OFFSET)
        scores /= -average
        return np.asarray(-np.exp2(scores, out=scores))

    @rowwise
    def score_samples(self, X: Data) -> Array:
        """-2 ** -(a row's mean path / the average path): from -1 for the most anomalous to 0.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self._scores(self._read(X))

    @rowwise
    def decision_function(self, X: Data) -> Array:
        """``score_samples`` less ``offset_``, which is negative for an anomaly.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self._scores(self._read(X)) - self.offset_

    @rowwise
    def predict(self, X: Data) -> Array:
        """-1 for an anomaly, and otherwise 1.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return np.where(self._scores(self._read(X)) < self.offset_, -1, 1)

    @property
    def feature_importances_(self) -> Array:
        grown = self._grown()
        nodes, left, _ = grown.splits()
        share = grown.n_samples[left] / grown.n_samples[nodes]
        unevenness = grown.n_samples[nodes] * np.maximum(1 - (entr(share) + entr(1 - share)) / np.log(2), 0)
        return shares(np.bincount(grown.trees.feature[nodes], unevenness, self.n_features_in_))

    def _member(self, tree: Grown, columns: Array) -> DecisionTreeRegressor:
        feature = np.where(tree.trees.left == LEAF, LEAF, columns.searchsorted(tree.trees.feature)).astype(np.int32)
        member = self.estimator_
        member.n_features_in_ = len(columns)
        member.n_outputs_ = 1
        return member._adopt(tree._replace(trees=tree.trees._replace(feature=feature)))

    @property
    def estimator_(self) -> DecisionTreeRegressor:
        self._grown()
        return DecisionTreeRegressor(splitter="random", max_depth=self._depth(), max_features=1)

    @property
    def estimators_(self) -> list[DecisionTreeRegressor]:
        return list(
            self._view("estimators_", lambda: list(map(self._member, self._grown().each(), self.estimators_features_)))
        )

    @property
    def estimators_features_(self) -> list[Array]:
        self._grown()
        return [columns if len(columns) else np.arange(self.n_features_in_) for columns in self._columns]

    @property
    def estimators_samples_(self) -> list[Array]:
        self._grown()
        return list(self._samples)
