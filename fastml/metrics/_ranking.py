"""How many of the right items a ranked list holds, and how high."""

from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastml._base import rules
from fastml._base.input.categories import factorize
from fastml._base.input.features import as_matrix
from fastml._base.input.ids import as_ids, id_columns, is_one_id, places
from fastml._base.input.targets import encode
from fastml._typing import Array, Data


class Hits(NamedTuple):
    found: Array  # (lists, up to k): whether the item at each rank is relevant
    relevant: Array  # how many items are, for each list
    k: int


def _entries(rows: Data, name: str) -> tuple[Array, Array]:
    """Each row's length, and the ids of all rows in turn. A row may be a single id."""
    if isinstance(rows, dict):
        raise ValueError(f"{name} must have a row for each user, in order; got a dict.")
    if hasattr(rows, "__array__"):
        rows = np.asarray(rows)
        if rows.ndim == 2 or (rows.ndim == 1 and rows.dtype != object):
            return np.full(len(rows), rows.size // max(len(rows), 1)), rows.ravel()
    rows = [[row] if is_one_id(row) else row for row in rows]
    return np.array([len(row) for row in rows], np.intp), np.fromiter(chain.from_iterable(rows), object)


def _present(lengths: Array, ids: Array) -> tuple[Array, Array, Array]:
    """The row, the place in it and the id of each entry that is not None or, as a frame has it, NaN."""
    rows = np.arange(len(lengths)).repeat(lengths)
    ranks = np.arange(len(ids)) - (lengths.cumsum() - lengths)[rows]
    if len(ids) and ids.dtype.kind in "Of":
        _, missing, codes = factorize(ids)
        rows, ranks, ids = (column[~missing[codes]] for column in (rows, ranks, ids))
    return rows, ranks, as_ids(ids, "item")


def _is_indicator(table: Data) -> bool:
    """Rows of three or more ids would hardly hold only 0 and 1."""
    shape: tuple[int, ...] = getattr(table, "shape", ())
    return len(shape) == 2 and shape[1] > 2 and bool(np.isin(table, (0, 1)).all())


def _relevant(y_true: Data, users: Data, n: int) -> tuple[Array, Array, Array]:
    """A number for each list's user; then the user's number and the item of each relevant pair."""
    if users is None:
        if sparse.issparse(y_true):
            count = y_true.shape[0]
            owners, items = as_matrix(y_true, "y_true").nonzero()
        elif _is_indicator(y_true):
            raise ValueError("y_true looks like a table of zeros and ones, not of ids. Give it as a sparse matrix.")
        else:
            lengths, ids = _entries(y_true, "y_true")
            count = len(lengths)
            owners, _, items = _present(lengths, ids)
        if count != n:
            raise ValueError(
                f"y_true has {count} rows for {n} lists. If it holds (user, item) pairs or all users, pass users=."
            )
        return np.arange(n), owners, items
    known, numbers = encode(as_ids(users, "user"))
    if len(numbers) != n:
        raise ValueError(f"users has {len(numbers)} ids for {n} lists.")
    owners, items = as_matrix(y_true, "y_true").nonzero() if sparse.issparse(y_true) else id_columns(y_true)
    owners = places(known, owners, "user", "in users")
    return numbers, owners[owners >= 0], items[owners >= 0]


def _hits(y_true: Data, recommended: Data, k: int | None, users: Data) -> Hits:
    (rules.NONE | rules.integer(1)).check("k", k)
    recommended = np.asarray(recommended) if hasattr(recommended, "__array__") else recommended
    if is_one_id(next(iter(recommended), None)):
        raise ValueError("recommended must hold a list of items for each user. For one user, pass [items].")
    lengths, ids = _entries(recommended, "recommended")
    k = k or max(int(lengths.max()), 1)
    rows, ranks, listed = _present(lengths, ids)
    rows, ranks, listed = (column[ranks < k] for column in (rows, ranks, listed))
    numbers, owners, items = _relevant(y_true, users, len(lengths))
    if not len(items):
        raise ValueError("y_true has no relevant item for any of these users.")
    known, items = encode(items)
    pairs = np.unique(owners.astype(np.int64) * len(known) + items)
    listed = places(known, listed, "item", "in y_true")
    right = np.flatnonzero((listed >= 0) & (places(pairs, numbers[rows] * len(known) + listed, "pair") >= 0))
    _, firsts = np.unique(rows[right] * len(known) + listed[right], return_index=True)  # a repeat earns nothing
    found = np.zeros((len(lengths), min(k, lengths.max())), bool)
    found[rows[right[firsts]], ranks[right[firsts]]] = True
    return Hits(found, np.bincount(pairs // len(known), minlength=len(lengths))[numbers], k)


def _shares(earned: Array, possible: Array | int, hits: Hits, average: bool) -> Any:
    rules.FLAG.check("average", average)
    judged = hits.relevant > 0
    shares = np.divide(earned, possible, out=np.full(len(judged), np.nan), where=judged)
    return float(shares[judged].mean()) if average else shares


def precision_at_k(
    y_true: Data, recommended: Data, k: int | None = None, *, users: Data = None, average: bool = True
) -> Any:
    """The share of a user's first k places that hold a relevant item.

    Parameters
    ----------
    y_true : array-like or sparse matrix
        The relevant items. For each list, a collection of ids, one id, or the columns that are not zero in a sparse
        row. With ``users``: (user, item) pairs, or a sparse matrix whose row numbers are the users' ids.
    recommended : array-like of shape (n_users, n)
        Each user's items, best first, as ``recommend`` gives them. A list may be short, or end in None.
    k : int, optional
        How far down the lists to look; by default to the end of the longest.
    users : array-like of shape (n_users,), optional
        Whose list each one is.
    average : bool, default=True
        Give the mean over the users who have a relevant item. Otherwise each user's value, and NaN for the others.

    Returns
    -------
    float, or ndarray of shape (n_users,)

    Examples
    --------
    >>> from fastml.metrics import precision_at_k
    >>> round(precision_at_k([["tea", "jam", "figs"]], [["milk", "tea"]]), 3)
    0.5
    """
    hits = _hits(y_true, recommended, k, users)
    return _shares(hits.found.sum(axis=1), hits.k, hits, average)


def recall_at_k(
    y_true: Data, recommended: Data, k: int | None = None, *, users: Data = None, average: bool = True
) -> Any:
    """The share of a user's relevant items that are in the first k places.

    Parameters
    ----------
    y_true, recommended, k, users, average
        As in `precision_at_k`.

    Returns
    -------
    float, or ndarray of shape (n_users,)

    Examples
    --------
    >>> from fastml.metrics import recall_at_k
    >>> round(recall_at_k([["tea", "jam", "figs"]], [["milk", "tea"]]), 3)
    0.333
    """
    hits = _hits(y_true, recommended, k, users)
    return _shares(hits.found.sum(axis=1), hits.relevant, hits, average)


def ndcg_at_k(
    y_true: Data, recommended: Data, k: int | None = None, *, users: Data = None, average: bool = True
) -> Any:
    """Normalised discounted cumulative gain, as a share of what the best list of k items would earn.

    A relevant item earns 1 / log2(1 + rank), where the first rank is 1.

    Parameters
    ----------
    y_true, recommended, k, users, average
        As in `precision_at_k`.

    Returns
    -------
    float, or ndarray of shape (n_users,)

    Examples
    --------
    >>> from fastml.metrics import ndcg_at_k
    >>> round(ndcg_at_k([["tea", "jam", "figs"]], [["milk", "tea"]]), 3)
    0.387
    """
    hits = _hits(y_true, recommended, k, users)
    ideal = np.minimum(hits.relevant, hits.k)
    gains = 1 / np.log2(2 + np.arange(max(hits.found.shape[1], ideal.max())))
    return _shares(hits.found @ gains[: hits.found.shape[1]], gains.cumsum()[ideal - 1], hits, average)
