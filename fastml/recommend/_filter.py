"""Collaborative filtering by matrix factorisation."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import RegressorMixin
from sklearn.utils import check_random_state

from fastml._backend import kernels, serial_blas
from fastml._base import rules
from fastml._base.chunks.reading import rowwise
from fastml._base.driver import iterate
from fastml._base.estimator import fitting
from fastml._base.input.features import as_matrix
from fastml._base.input.ids import as_ids, places
from fastml._base.input.targets import encode, real_targets, sample_weights
from fastml._base.stats.moments import column_spread
from fastml._typing import Array, Data, Seed
from fastml.recommend._als import Alternation, merge_repeats
from fastml.recommend._base import Recommender, spliced


class CollaborativeFilter(RegressorMixin, Recommender):
    """Predict a rating as mean + user's bias + item's bias + user's factors . item's factors.

    Alternating least squares minimises the squared errors of the observed ratings, plus ``alpha`` times the factors'
    squares, plus ``shrinkage`` times the biases' squares. With enough factors, that penalty is 2 ``alpha`` times the
    nuclear norm of their product. An unknown user or item has no bias and no factors, so it gets the rest,
    and an unknown user is recommended the best-liked items.

    The ratings must differ. Purchases or clicks, which are all rated alike, are for `ImplicitFilter`.

    Parameters
    ----------
    n_factors : int, default=16
        Up to 2,000.
    alpha : float or "auto", default="auto"
        "auto" lowers it until a held-out tenth of the ratings (20,000 at most) is predicted worse, and sets to zero
        the weakest factors if they harm those predictions. The fit then goes on with all ratings.
    shrinkage : float, default=10.0
        A bias is fitted as if there were this many more ratings with none, so that a few cannot make it large.
    clip : bool, default=True
        Keep predictions within the range of the fitted ratings. Rankings use the scores as they are.
    max_iter : int, default=200
        The most sweeps.
    tol : float, default=1e-3
        Stop when a sweep lowers the cost by less than this share.
    random_state : int or RandomState, optional
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    users_, items_ : ndarray
        The ids that have ratings, in order. Those of a sparse matrix are its row and column numbers.
    user_factors_, item_factors_ : ndarray of shape (n_users, n_factors) and (n_items, n_factors)
        The strongest factor comes first.
    user_bias_, item_bias_ : ndarray of shape (n_users,) and (n_items,)
    mean_, alpha_ : float
    history_ : ndarray of shape (n_iter_,)
        The cost after each sweep.
    n_iter_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> from fastml.recommend import CollaborativeFilter
    >>> tastes = {"a": [5, 5, 1, 1], "b": [1, 1, 5, 5], "c": [5, 4, 2, 1], "d": [2, 1, 4, 5]}
    >>> films = ["Alien", "Aliens", "Emma", "Persuasion"]
    >>> pairs = [(user, film) for user in tastes for film in films]
    >>> model = CollaborativeFilter(2, alpha=1, random_state=0).fit(pairs, sum(tastes.values(), []))
    >>> model.add_user("e", ["Emma"], [5]).recommend("e", 1).tolist(), model.similar_items("Alien", 1).tolist()
    (['Persuasion'], ['Aliens'])
    """

    _rules: ClassVar = Recommender._rules | {
        "alpha": rules.one_of("auto") | rules.NON_NEGATIVE,
        "shrinkage": rules.NON_NEGATIVE,
        "clip": rules.FLAG,
    }

    def __init__(
        self,
        n_factors: int = 16,
        *,
        alpha: float | str = "auto",
        shrinkage: float = 10.0,
        clip: bool = True,
        max_iter: int = 200,
        tol: float = 1e-3,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.n_factors = n_factors
        self.alpha = alpha
        self.shrinkage = shrinkage
        self.clip = clip
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.verbose = verbose

    def _ratings(self, X: Data, y: Data, sample_weight: Data) -> tuple[Array, Array, Array, Array | None]:
        """The users' and items' numbers, the ratings and their weights, all positive."""
        self._forget()
        if sparse.issparse(X):
            if y is not None:
                raise ValueError("A sparse X holds the ratings itself, so y must be None.")
            table = as_matrix(X).tocoo()
            if not table.nnz:
                raise ValueError("The sparse X stores no ratings.")
            users = table.row.astype(np.intp)
            items = table.col.astype(np.intp)
            y = table.data
        else:
            users, items = self._fitted_pairs(X)
        values = real_targets(y, len(users), several=False)
        weights = sample_weights(sample_weight, len(users))
        if weights is not None:
            users, items, values, weights = (column[weights > 0] for column in (users, items, values, weights))
        self.users_, users = encode(users)
        self.items_, items = encode(items)
        self.n_features_in_ = 2
        return users.astype(np.intp, copy=False), items.astype(np.intp, copy=False), values, weights

    @fitting
    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Find the biases and factors.

        Parameters
        ----------
        X : array-like of shape (n_ratings, 2), or sparse matrix of shape (n_users, n_items)
            A user's id and an item's in each row. Or the ratings, with every stored entry observed, even a zero.
        y : array-like of shape (n_ratings,), optional
            The ratings of those pairs.
        sample_weight : array-like of shape (n_ratings,), optional

        Returns
        -------
        self
        """
        users, items, values, weights = self._ratings(X, y, sample_weight)
        self._range = float(values.min()), float(values.max())
        if self._range[0] == self._range[1]:
            raise ValueError(
                f"All ratings are equal to {values[0]:g} (n_samples={len(values)}), so they cannot rank the items. For "
                "purchases or clicks, use ImplicitFilter."
            )
        self.mean_ = float(column_spread(values[:, None], weights).mean[0])
        users, items, values, weights, scatter = merge_repeats(users, items, values - self.mean_, weights)
        random = check_random_state(self.random_state)
        shape = (len(self.users_), len(self.items_))
        als = Alternation(users, items, values, shape, self.shrinkage)
        with serial_blas():
            als.weigh(weights)
            spread = als.start(self.n_factors, random)
            self.alpha_ = als.choose_penalty(spread, weights, random) if isinstance(self.alpha, str) else self.alpha
            als.weigh(weights)
            steps = als.steps(self.alpha_, self.tol)
            cure = "Raise max_iter, tol or alpha." if self.tol else None
            history = iterate(
                steps, max_iter=self.max_iter, label="CollaborativeFilter", verbose=self.verbose, cure=cure
            )
        dropped = (0, 0), (0, self.n_factors + 1 - als.Q.shape[1])
        self.user_factors_, self.user_bias_ = np.pad(als.P[:, :-1], dropped), als.P[:, -1].copy()
        self.item_factors_, self.item_bias_ = np.pad(als.Q[:, :-1], dropped), als.Q[:, -1].copy()
        self.history_ = np.array(history) + scatter
        self.n_iter_ = len(history)
        self._rated_starts, self._rated = als.sides[0][:2]
        return self

    def _clipped(self, ratings: Array) -> Array:
        return ratings.clip(*self._range) if self.clip else ratings

    @rowwise
    def predict(self, X: Data) -> Array:
        """The expected ratings.

        Parameters
        ----------
        X : array-like of shape (n_pairs, 2)
            A user's id and an item's in each row.

        Returns
        -------
        ndarray of shape (n_pairs,)
        """
        users, items = self._asked_pairs(X)
        products = kernels.ratings.pair_products(self.user_factors_, self.item_factors_, users, items)
        biases = self.user_bias_[users] * (users >= 0) + self.item_bias_[items] * (items >= 0)
        return self._clipped(self.mean_ + biases + products)

    def _tastes(self, users: Array, rows: Array) -> tuple[Array, Array]:
        return self.user_factors_[rows] * (rows >= 0)[:, None], self.mean_ + self.item_bias_

    def _reported(self, scores: Array, rows: Array) -> Array:
        return self._clipped(scores + (self.user_bias_[rows] * (rows >= 0))[:, None])

    @fitting
    def add_user(self, user: Any, items: Data, ratings: Data) -> Self:
        """Fit one user to the items as they stand, with no refit. A known user's ratings are replaced.

        Parameters
        ----------
        user : id
        items : array-like of ids
            Those that were not in the fit tell nothing, and are left out.
        ratings : array-like

        Returns
        -------
        self
        """
        self._require_fitted()
        columns = places(self.items_, as_ids(items, "item"), "item")
        values = real_targets(ratings, len(columns), several=False) if len(columns) else np.empty(0)
        values = values[columns >= 0] - self.mean_
        columns = columns[columns >= 0]
        table = np.column_stack([self.item_factors_[columns], self.item_bias_[columns]])
        penalties = np.append(np.full(table.shape[1] - 1, float(self.alpha_)), self.shrinkage)
        own = np.array([0, len(columns)], np.intp), np.arange(len(columns), dtype=np.int32), values
        found, _ = kernels.ratings.solve_factors(*own, None, table, penalties)
        place = self._put_user(user, columns, found[:, :-1])
        self.user_bias_ = spliced(self.user_bias_, place, found[:, -1])
        return self
