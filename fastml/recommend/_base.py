"""What the recommenders share: ids, what each user has seen, and lists of the best items."""

from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn.utils.validation import validate_data

from fastml._backend import kernels
from fastml._base import rules
from fastml._base.estimator import Estimator
from fastml._base.input.features import unit_rows
from fastml._base.input.ids import alike, as_ids, id_columns, is_one_id, places
from fastml._typing import Array, Data

MOST_FACTORS = 2000


def spliced(array: Array, place: slice, new: Data) -> Array:
    return np.concatenate([array[: place.start], new, array[place.stop :]])


class Recommender(Estimator):
    """An item's score for a user is the product of their factors, plus any offset of the item's."""

    _rules: ClassVar = {
        "n_factors": rules.Rule("1 to 2,000", lambda value: rules.integer(1).allows(value) and value <= MOST_FACTORS),
        "max_iter": rules.integer(1),
        "tol": rules.NON_NEGATIVE,
        "random_state": rules.SEED,
        "verbose": rules.VERBOSE,
    }
    users_: Array
    items_: Array
    user_factors_: Array
    item_factors_: Array
    _rated: Array  # the items of each user in turn
    _rated_starts: Array

    def _tastes(self, users: Array, rows: Array) -> tuple[Array, Array | None]:
        """The factors of these users, whose rows are -1 if they are unknown, and the items' offsets."""
        raise NotImplementedError

    def _reported(self, scores: Array, rows: Array) -> Array:
        """The scores that ranked these users' items, as ``predict`` gives them."""
        return scores

    def _fitted_pairs(self, X: Data) -> tuple[Array, Array]:
        users, items = id_columns(X)
        validate_data(self, X if hasattr(X, "columns") else np.empty((1, 2)), skip_check_array=True)
        return users, items

    def _asked_pairs(self, X: Data) -> tuple[Array, Array]:
        """The users' and items' numbers; -1 for one that was not in the fit."""
        self._require_fitted()
        users, items = id_columns(X)
        if hasattr(X, "columns") and hasattr(self, "feature_names_in_"):
            validate_data(self, X, reset=False, skip_check_array=True)
        return places(self.users_, users, "user"), places(self.items_, items, "item")

    def _are_many(self, users: Any) -> bool:
        if sparse.issparse(users):
            raise ValueError("recommend takes users' ids, not their rows. For a new user, call add_user first.")
        return not (is_one_id(users) or isinstance(users, type(self.users_[0])))  # an id may be a tuple

    def _best_items(self, users: Array, n: int, include_seen: bool) -> tuple[Array, Array]:
        """Each user's scores and items' numbers, which are -1 where no item is left."""
        rows = places(self.users_, users, "user")
        count = min(n, len(self.items_))
        if not len(rows):
            return np.empty((0, count)), np.empty((0, count), np.intp)
        factors, offsets = self._tastes(users, rows)
        spans = self._rated_starts[rows[:, None] + [0, 1]]
        spans[(rows < 0) | include_seen] = 0
        items = np.ascontiguousarray(self.item_factors_)
        scores, best = kernels.topk.largest_products(factors, items, offsets, count, spans, self._rated)
        return self._reported(scores, rows), best

    def recommend(self, user: Any, n: int = 10, *, return_scores: bool = False, include_seen: bool = False) -> Any:
        """The items that one user, or each of many, has not seen and should like most.

        Parameters
        ----------
        user : id, or array-like of ids
        n : int, default=10
        return_scores : bool, default=False
        include_seen : bool, default=False
            Rank a user's own items too, as for things that are bought again.

        Returns
        -------
        items : ndarray of up to n ids, best first
            For many users, a table with a row for each. If too few items are left for some of them, it holds objects,
            and their rows end in None.
        scores : ndarray
            If ``return_scores``: what ``predict`` gives for those items, and NaN for None.
        """
        self._require_fitted()
        rules.integer(1).check("n", n)
        rules.FLAG.check("include_seen", include_seen)
        many = self._are_many(user)
        scores, best = self._best_items(as_ids(user if many else [user], "user"), n, include_seen)
        items = self.items_[best]
        lacking = best < 0
        if not many:
            items = items[~lacking]
            scores = scores[~lacking]
        elif lacking.any():
            items = np.where(lacking, np.array(None), items)
            scores[lacking] = np.nan
        return (items, scores) if return_scores else items

    def similar_items(self, item: Any, n: int = 10, *, return_scores: bool = False) -> Any:
        """The other items whose factors point most nearly the same way.

        Parameters
        ----------
        item : id
        n : int, default=10
        return_scores : bool, default=False

        Returns
        -------
        items : ndarray of up to n ids, most similar first
        cosines : ndarray
            If ``return_scores``.
        """
        self._require_fitted()
        rules.integer(1).check("n", n)
        own = places(self.items_, as_ids([item], "item"), "item")
        if own[0] < 0:
            raise ValueError(f"The item {item!r} was not in the fit, so nothing is known to be like it.")
        if not self.item_factors_[own].any():
            raise ValueError(f"The factors of item {item!r} are all zero, so nothing is known to be like it.")
        directions = unit_rows(np.ascontiguousarray(self.item_factors_))
        itself = np.array([[0, 1]], np.intp), own.astype(np.int32)
        count = min(n, len(directions))
        cosines, best = kernels.topk.largest_products(directions[own], directions, None, count, *itself)
        items = self.items_[best[best >= 0]]
        return (items, cosines[best >= 0]) if return_scores else items

    def _put_user(self, user: Any, items: Array, factors: Array) -> slice:
        """Add a user who has seen these items, or replace a known one. Returns the rows that gave way."""
        users, ids = alike(self.users_, as_ids([user], "user"))
        known = bool(places(self.users_, ids, "user")[0] >= 0)
        at = int(users.searchsorted(ids)[0])
        place = slice(at, at + known)
        starts = self._rated_starts
        self.users_ = spliced(users, place, ids)
        self.user_factors_ = spliced(self.user_factors_, place, factors)
        self._rated = spliced(self._rated, slice(starts[place.start], starts[place.stop]), items.astype(np.int32))
        self._rated_starts = np.append(0, spliced(np.diff(starts), place, [len(items)]).cumsum())
        return place
