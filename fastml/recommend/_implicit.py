"""Collaborative filtering of clicks, plays and purchases."""

from collections.abc import Mapping
from typing import ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.utils import check_random_state

from fastml._backend import kernels, serial_blas
from fastml._base import rules
from fastml._base.chunks.reading import rowwise
from fastml._base.driver import iterate
from fastml._base.estimator import fitting
from fastml._base.input.columns import features_of, take_columns
from fastml._base.input.features import as_matrix
from fastml._base.input.ids import as_ids, places
from fastml._base.input.targets import encode, real_targets
from fastml._typing import Array, Data, Seed
from fastml.metrics import ndcg_at_k
from fastml.recommend._base import Recommender
from fastml.recommend._weighted_als import Factors, WeightedAlternation, choose_penalty, largest_penalty

STORED_SHARE = 0.25  # by default the stored pairs together weigh this share of the absent ones,
TYPICAL_WEIGHTS = 2, 10  # as far as these bounds on a typical one allow
WIDEST = 1e12  # ratio between the greatest weight and an absent pair's that rounding leaves meaningful
WIDEST_IN_FLOAT32 = 1e5
FIRST_SPREAD = 0.01  # of the random factors: small ones grow along the data's strongest directions first
SCORED_ITEMS = 10


def _counts(y: Data, n: int) -> Array:
    """One each if there are none. float32 stays float32."""
    if y is None or not n:
        return np.ones(n)
    counts = real_targets(y, n, several=False)
    if counts.min() < 0:
        raise ValueError(f"Counts cannot be negative, but row {counts.argmin()} has {counts.min():g}.")
    return counts.astype(np.float32) if np.asarray(y).dtype == np.float32 else counts


def _weights(counts: sparse.csr_array, confidence: float) -> sparse.csr_array:
    heaviest = confidence * float(counts.data.max())
    if not 1 / WIDEST <= heaviest <= WIDEST:
        raise ValueError(
            f"The largest count, {counts.data.max():g}, weighs {heaviest:g} times as much as an absent pair, so one of "
            "them would be lost in rounding. Change confidence, or take logarithms of the counts."
        )
    values = counts.data * np.float64(confidence)
    dtype = counts.dtype if 1 / WIDEST_IN_FLOAT32 <= heaviest <= WIDEST_IN_FLOAT32 else np.float64
    return sparse.csr_array((values.astype(dtype, copy=False), counts.indices, counts.indptr), counts.shape)


def _require_factors(weights: sparse.csr_array, alpha: float) -> None:
    surely_allowed = weights.data.sum(dtype=float) / np.sqrt(np.prod(weights.shape, dtype=float))
    if alpha >= surely_allowed and alpha >= (limit := largest_penalty(weights)):
        raise ValueError(
            f"alpha={alpha:g} shrinks all factors to zero. With these counts and this confidence it must be under "
            f"{limit:.3g}."
        )


class ImplicitFilter(Recommender):
    """Rank items for each user from clicks, plays or purchases, by Hu, Koren and Volinsky's weighted least squares.

    A pair's score is user's factors . item's factors. It should be 1 for a stored pair and 0 for every other. The fit
    minimises the weighted squared errors of all pairs, plus ``alpha`` times the factors' squares. A pair with the count
    v weighs ``confidence`` times v, and an absent one weighs 1.

    `recommend` refuses an unknown user. One who is known but has no counts gets the average user's list.

    Parameters
    ----------
    n_factors : int, default=64
        Up to 2,000.
    alpha : float or "auto", default="auto"
        The penalty. "auto" holds out one item for each of up to 5,000 users, and raises it until those rank lower. The
        fit then goes on with all pairs. With under 100 users who have two items, it comes from the data's size.
    confidence : float or "auto", default="auto"
        "auto" gives the geometric mean of the counts a weight of 10, whatever their unit. Where more than one pair in
        40 is stored, it gives less, down to 2.
    max_iter : int, default=100
        The most sweeps.
    tol : float, default=1e-4
        Stop when a sweep lowers the cost by less than this share. With 0, take all the sweeps.
    random_state : int or RandomState, optional
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    users_, items_ : ndarray
        The ids, in order. Those of a sparse matrix are all its row and column numbers.
    user_factors_, item_factors_ : ndarray of shape (n_users, n_factors) and (n_items, n_factors)
        The strongest factor comes first. They are float32 if the counts are, unless the weights are extreme.
    alpha_, confidence_ : float
    history_ : ndarray of shape (n_iter_,)
        The cost after each sweep.
    n_iter_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> from fastml.recommend import ImplicitFilter
    >>> baskets = {"a": "tea milk sugar", "b": "tea milk", "c": "beer crisps nuts", "d": "beer nuts"}
    >>> pairs = [(user, item) for user in baskets for item in baskets[user].split()]
    >>> model = ImplicitFilter(2, random_state=0).fit(pairs)
    >>> model.recommend(["b", "d"], 1).tolist()
    [['sugar'], ['crisps']]
    """

    _rules: ClassVar = Recommender._rules | {
        "alpha": rules.one_of("auto") | rules.POSITIVE,
        "confidence": rules.one_of("auto") | rules.POSITIVE,
    }

    def __init__(
        self,
        n_factors: int = 64,
        *,
        alpha: float | str = "auto",
        confidence: float | str = "auto",
        max_iter: int = 100,
        tol: float = 1e-4,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.n_factors = n_factors
        self.alpha = alpha
        self.confidence = confidence
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.verbose = verbose

    def _read_counts(self, X: Data, y: Data) -> sparse.csr_array:
        """Each pair's total, in a new matrix that stores no zeros."""
        self._forget()
        if sparse.issparse(X):
            if y is not None:
                raise ValueError("A sparse X holds the counts itself, so y must be None.")
            counts = sparse.csr_array(as_matrix(X), copy=True)
            if counts.data.min(initial=0) < 0:
                user, item = divmod(int(counts.argmin()), counts.shape[1])
                raise ValueError(f"Counts cannot be negative, but user {user} has {counts.min():g} of item {item}.")
            self.users_, self.items_ = map(np.arange, counts.shape)
        else:
            users, items = self._fitted_pairs(X)
            self.users_, users = encode(users)
            self.items_, items = encode(items)
            counts = sparse.csr_array((_counts(y, len(users)), (users.astype(np.int32), items.astype(np.int32))))
        counts.eliminate_zeros()
        if not counts.nnz:
            raise ValueError("All counts are zero, so there is nothing to learn from.")
        self.n_features_in_ = 2
        return counts

    @fitting
    def fit(self, X: Data, y: Data = None) -> Self:
        """Find the factors.

        Parameters
        ----------
        X : array-like of shape (n_events, 2), or sparse matrix of shape (n_users, n_items)
            A user's id and an item's in each row; a pair's rows add up. Or the counts themselves.
        y : array-like of shape (n_events,), optional
            Each row's count, or any other amount that is not negative; by default 1. A pair with 0 is absent.

        Returns
        -------
        self
        """
        counts = self._read_counts(X, y)
        typical = float(np.exp(np.log(counts.data).mean(dtype=float)))
        if isinstance(self.confidence, str):
            absent = counts.shape[0] * counts.shape[1] - counts.nnz
            self.confidence_ = float(np.clip(STORED_SHARE * absent / counts.nnz, *TYPICAL_WEIGHTS)) / typical
        else:
            self.confidence_ = float(self.confidence)
        weights = _weights(counts, self.confidence_)
        random = check_random_state(self.random_state)
        first = random.normal(scale=FIRST_SPREAD, size=(len(self.items_), self.n_factors))
        with serial_blas():
            if isinstance(self.alpha, str):
                self.alpha_, first = choose_penalty(weights, self.confidence_ * typical, first, random)
            else:
                self.alpha_ = float(self.alpha)
                _require_factors(weights, self.alpha_)
            als = WeightedAlternation(weights, first)
            steps = als.steps(self.alpha_, self.tol)
            cure = "Raise max_iter, tol or alpha." if self.tol else None
            history = iterate(steps, max_iter=self.max_iter, label="ImplicitFilter", verbose=self.verbose, cure=cure)
            self.user_factors_ = als.users.table()
            self.item_factors_ = als.items.table()
        self.history_ = np.array(history)
        self.n_iter_ = len(history)
        self._rated_starts = counts.indptr.astype(np.intp)
        self._rated = counts.indices.astype(np.int32, copy=False)
        return self

    @rowwise
    def predict(self, X: Data) -> Array:
        """The scores: near 1 for a pair like the stored ones, and 0 with an unknown user or item.

        Parameters
        ----------
        X : array-like of shape (n_pairs, 2)
            A user's id and an item's in each row.

        Returns
        -------
        ndarray of shape (n_pairs,)
        """
        users, items = self._asked_pairs(X)
        return kernels.ratings.pair_products(self.user_factors_, self.item_factors_, users, items)

    def score(self, X: Data, y: Data = None) -> float:
        """The mean NDCG of the users' top ten, against pairs that were held out from the fit.

        Unknown users are left out, and so are pairs that were in the fit, since they are never recommended.

        Parameters
        ----------
        X : array-like of shape (n_events, 2), or sparse matrix of shape (n_users, n_items)
        y : array-like of shape (n_events,), optional
            As in `fit`. Every count above 0 is equally relevant.

        Returns
        -------
        float
        """
        X, vectors = take_columns(X, y=y)
        X = features_of(self, X)
        users, items = self._asked_pairs(self._stored_pairs(X) if sparse.issparse(X) else X)
        width = len(self.items_) + 1  # so that an unknown item, which is -1, is no other user's
        seen = np.arange(len(self.users_)).repeat(np.diff(self._rated_starts)) * width + self._rated
        new = (users >= 0) & (_counts(vectors["y"], len(users)) > 0) & ~np.isin(users * width + items, seen)
        if not new.any():
            raise ValueError("X has no pair of a known user that was not in the fit. Score on held-out pairs.")
        rows = np.unique(users[new])
        _, best = self._best_items(self.users_[rows], SCORED_ITEMS, False)
        lists = np.where(best < 0, -1 - np.arange(best.shape[1]), best)  # numbers that no item has
        items = np.where(items < 0, width + np.arange(len(items)), items)
        return float(ndcg_at_k(np.column_stack([users[new], items[new]]), lists, k=SCORED_ITEMS, users=rows))

    def _stored_pairs(self, X: Data) -> Array:
        """A fold of a matrix's rows numbers its users afresh, so they would be taken for others."""
        self._require_fitted()
        if X.shape[0] < len(self.users_):
            raise ValueError(
                f"A sparse X must have a row for each of the {len(self.users_)} users; got {X.shape[0]}. To "
                "cross-validate, or to score some users, give (user, item) pairs: np.column_stack(X.nonzero())."
            )
        return np.column_stack(as_matrix(X).nonzero())

    def _tastes(self, users: Array, rows: Array) -> tuple[Array, None]:
        if unknown := users[rows < 0].tolist():
            others = f", nor were {len(unknown) - 1} more" if len(unknown) > 1 else ""
            raise ValueError(f"The user {unknown[0]!r} was not in the fit{others}. Call add_user with their items.")
        factors = self.user_factors_[rows]
        if (idle := self._rated_starts[rows] == self._rated_starts[rows + 1]).any():
            factors[idle] = self.user_factors_.mean(axis=0, dtype=float)
        return factors, None

    @fitting
    def add_user(self, user: Data, items: Data, counts: Data = None) -> Self:
        """Fit one user to the items as they stand, with no refit. A known user's counts are replaced.

        Parameters
        ----------
        user : id
        items : array-like of ids, or a dict of their counts
            Those that were not in the fit tell nothing, and are left out.
        counts : array-like, optional
            By default 1 each.

        Returns
        -------
        self
        """
        self._require_fitted()
        if counts is None and isinstance(items, Mapping):
            counts = list(items.values())
        columns = places(self.items_, as_ids(items, "item"), "item")
        totals = np.bincount(columns + 1, _counts(counts, len(columns)), len(self.items_) + 1)[1:]
        own = sparse.csr_array(totals[None])
        found = Factors(np.zeros((1, self.item_factors_.shape[1])))
        if own.nnz:
            with serial_blas():
                known = Factors(np.ascontiguousarray(self.item_factors_, float))
                found.refine(_weights(own, self.confidence_), known, self.alpha_, 0)
        self._put_user(user, own.indices, found.table().astype(self.user_factors_.dtype))
        return self
