"""From baskets as users hold them to a sparse table of baskets by items."""

from collections import defaultdict
from itertools import chain, count
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from fastml._base.input.features import as_matrix
from fastml._typing import Data, Matrix


def basket_table(baskets: Data) -> tuple[Matrix, list[Any]]:
    """The table, and its columns' items."""
    if len(getattr(baskets, "shape", ())) == 2 and not (isinstance(baskets, np.ndarray) and baskets.dtype.kind == "U"):
        return _from_table(baskets)
    baskets = baskets.to_list() if hasattr(baskets, "to_list") else list(baskets)
    if not baskets:
        raise ValueError("There are no baskets.")
    if not all(issubclass(kind, list | tuple | set | frozenset | np.ndarray) for kind in set(map(type, baskets))):
        raise ValueError("Each basket must be a list, tuple or set of items. Split a string into its items first.")
    numbers: dict[Any, int] = defaultdict(count().__next__)
    columns = np.fromiter(map(numbers.__getitem__, chain.from_iterable(baskets)), np.int32)
    if any(map(_is_missing, numbers)):
        raise ValueError("A basket holds None or NaN. Remove such padding first.")
    if numbers and set(numbers) <= {0, 1} and _are_table_rows(baskets):
        return _from_table(np.array(baskets))
    starts = np.append(0, np.fromiter(map(len, baskets), np.intp).cumsum())
    table = csr_array((np.ones(len(columns), bool), columns, starts), (len(baskets), len(numbers)))
    table.sum_duplicates()
    return table, list(numbers)


def _is_missing(item: Any) -> bool:
    """None; or NaN, NaT or pandas' NA, none of which equals itself."""
    same = item == item
    return item is None or not (isinstance(same, bool | np.bool_) and same)


def _are_table_rows(baskets: list[Any]) -> bool:
    """Whether collections of 0 and 1 say which items are present, rather than name the items 0 and 1."""
    if len(set(map(len, baskets))) > 1 or any(isinstance(basket, set | frozenset) for basket in baskets):
        return False
    if isinstance(baskets[0][0], bool | np.bool_) or any(len(set(basket)) < len(basket) for basket in baskets):
        return True
    raise ValueError(
        "These lists of 0 and 1 could be baskets of the items 0 and 1, or the rows of a table. Give baskets as sets, "
        "or a table as a NumPy array."
    )


def _from_table(table: Data) -> tuple[Matrix, list[Any]]:
    items = list(getattr(table, "columns", range(table.shape[1])))
    if hasattr(table, "sparse"):  # a frame of pandas' sparse columns, which may leave out another value than 0
        omits_zeros = all(dtype.fill_value == 0 for dtype in table.dtypes)
        table = table.sparse.to_coo() if omits_zeros else table.sparse.to_dense()
    if not hasattr(table, "nnz") and (values := np.asarray(table)).dtype == bool and values.size:
        starts = np.append(0, np.count_nonzero(values, axis=1).cumsum())
        columns = (np.flatnonzero(values) % len(items)).astype(np.int32)
        return csr_array((np.ones(len(columns), bool), columns, starts), values.shape), items
    matrix = csr_array(as_matrix(table, "baskets"))
    if not np.isin(matrix.data, (0, 1)).all():
        raise ValueError("A table of baskets must hold only True and False, or 1 and 0. For counts, pass table > 0.")
    return csr_array(matrix != 0), items
