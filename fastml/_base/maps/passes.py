"""Running a column map over a table, and describing a table's columns."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn import get_config

from fastml._backend import kernels
from fastml._base.input.features import require_finite
from fastml._base.input.frames import is_arrow, is_pandas, is_polars
from fastml._base.input.sparsity import in_canonical_order
from fastml._base.maps.column_map import ColumnMap, Lookup
from fastml._base.maps.table import Numbers, Table
from fastml._base.stats.moments import pairwise_update
from fastml._typing import Array, Data, Matrix

FEW_ROWS = 16  # up to which looking at each cell of a frame costs less than reading each column
PLAIN_NUMBERS = frozenset({float, int, bool, *(np.dtype(code).type for code in "?bBhHiIlLqQfd")})
MOST_NAMED = 5  # unseen categories in a message
FLOAT64 = np.dtype(np.float64)

Allocate = Callable[[tuple[int, int], Any], Array]  # as np.empty


def _gaps_as_zero(values: Array) -> Array:
    return np.where(np.isnan(values), 0, values)


class Description(NamedTuple):
    """Of each column, without its gaps. All but the weight are NaN for a column that has nothing else."""

    weight: Array
    mean: Array
    variance: Array
    low: Array
    high: Array

    def merged(self, other: "Description") -> "Description":
        weight = self.weight + other.weight
        gap = _gaps_as_zero(other.mean - self.mean)
        shift, gap_weight = pairwise_update(self.weight, other.weight, gap[:, None])
        mean = np.where(self.weight > 0, self.mean + shift[:, 0], other.mean)
        scatter = self.weight * _gaps_as_zero(self.variance) + other.weight * _gaps_as_zero(other.variance)
        scatter += gap_weight * gap**2
        variance = scatter / np.where(weight > 0, weight, np.nan)
        return Description(weight, mean, variance, np.fmin(self.low, other.low), np.fmax(self.high, other.high))


def describe(table: Table, numbers: Numbers, weights: Array | None = None) -> Description:
    """``numbers`` are all the table's columns. Infinity is refused."""
    summary = kernels.summaries.describe(table.n, numbers, weights)
    infinite = np.isinf(summary[3:])
    if infinite.any():
        _refuse_infinity(table, np.flatnonzero(infinite.any(axis=0)))
    return Description(*summary)


def describe_sparse(X: Matrix, weights: Array | None = None) -> Description:
    """Of CSR whose indices have been checked. Infinity is refused."""
    summary = kernels.summaries.describe_sparse(X.data, X.indices, X.indptr, X.shape[1], weights)
    if summary is None:
        return describe_sparse(in_canonical_order(X), weights)
    if np.isinf(summary[3:]).any():
        refuse_stored_infinity(X)
    return Description(*summary)


def refuse_stored_infinity(X: Matrix) -> None:
    """Among the entries of CSR, where NaN is a gap."""
    if not kernels.columns.all_finite(X.data):
        require_finite(sparse.csr_array((_gaps_as_zero(X.data), X.indices, X.indptr), X.shape))


def _refuse_infinity(table: Table, sources: Array) -> None:
    if get_config()["assume_finite"]:
        return
    for source, column in zip(sources, table.columns(sources), strict=True):
        infinite = np.isinf(column.to_numpy())
        if infinite.any():
            raise ValueError(
                f"Input X contains infinity, first at row {infinite.argmax()} of column {table.label(source)}. "
                "Replace such values, with NaN if they are gaps, or drop their rows."
            )


class Inputs(NamedTuple):
    """What a map reads from a table."""

    numbers: Numbers
    codes: Array | list[Array]  # for each look-up, each row's entry
    dtype: np.dtype[Any]  # of the output


def _entries(lookup: Lookup, values: list[Any], table: Table) -> Array:
    """The entry for each of a column's distinct values."""
    find = lookup.entries.get
    entries = np.array([find(value, -1) for value in values], np.int32)
    for at in np.flatnonzero(entries < 0).tolist():
        entries[at] = lookup.unseen if values[at] == values[at] else lookup.gap
    if unseen := [values[at] for at in np.flatnonzero(entries == lookup.unseen).tolist()]:
        _report(lookup, unseen, table.label(lookup.source))
    return entries


def _report(lookup: Lookup, unseen: list[Any], label: str) -> None:
    if any(isinstance(value, float) and np.isinf(value) for value in unseen):
        raise ValueError(f"Input X contains infinity in column {label}. Replace such values or drop their rows.")
    more = f" and {len(unseen) - MOST_NAMED:,} more" if len(unseen) > MOST_NAMED else ""
    found = f"Found unknown categories {unseen[:MOST_NAMED]}{more} in column {label} during transform."
    if lookup.remedy:
        raise ValueError(f"{found} {lookup.remedy}")
    if lookup.warning:
        warnings.warn(f"{found} {lookup.warning}", UserWarning, stacklevel=2)


def _cells(X: Data) -> list[Any] | None:
    """A frame's rows, as Python's objects."""
    if is_polars(X):
        return list(X.rows())
    if is_arrow(X):
        return list(zip(*(column.to_pylist() for column in X.columns), strict=True))
    if not is_pandas(X):
        return None
    # Taking a row costs a third as much as converting the frame, but rounds integers if it makes them all floats.
    with suppress(ValueError):  # Arrow's refusal to round them
        if len(X) == 1 and (row := X.iloc[0].values).dtype.kind == "O":
            return [row.tolist()]
    return list(X.to_numpy(object).tolist())


def _read_cells(plan: ColumnMap, table: Table) -> Inputs | None:
    """The short way for a few rows of a frame. It gives up at anything unusual, which the long way then judges."""
    rows = _cells(table.X)
    if rows is None:
        return None
    if table.positions is not None:
        positions = table.positions.tolist()
        rows = [[row[position] for position in positions] for row in rows]
    sources = plan.sources.tolist()
    numbers = [row[source] for row in rows for source in sources]
    if not PLAIN_NUMBERS.issuperset(map(type, numbers)):
        return None
    codes = []
    for source, entries, gap, _, values, remedy, warning in plan.lookups:
        unseen = len(values) - 1
        for row in rows:
            cell = row[source]
            entry = entries.get(cell, unseen)
            if entry == unseen and type(cell) is not str:
                entry = gap if isinstance(cell, float) and cell != cell else -1
            if entry < 0 or (entry == unseen and (remedy or warning)):
                return None
            codes.append(entry)
    n = len(rows)
    return Inputs(np.array(numbers, float).reshape(n, -1), np.array(codes, np.int32).reshape(-1, n), FLOAT64)


def _output_dtype(plan: ColumnMap, table: Table) -> np.dtype[Any]:
    dtypes = [] if plan.dtype is None else [plan.dtype]
    for sources, to_float in plan.groups:
        dtype = table.dtype(sources)
        dtypes.append(FLOAT64 if to_float and dtype.kind != "f" else dtype)
    return np.result_type(*dtypes)


def read_inputs(plan: ColumnMap, table: Table) -> Inputs | None:
    """None if a column that should hold numbers does not, or if the output is integers that float64 might round."""
    if table.n <= FEW_ROWS and plan.dtype is FLOAT64 and (inputs := _read_cells(plan, table)) is not None:
        return inputs
    numbers = table.numbers(plan.sources)
    if numbers is None:
        return None
    dtype = _output_dtype(plan, table)
    if plan.groups and dtype.kind != "f":
        return None
    codes = []
    if plan.lookups:
        columns = table.factors([lookup.source for lookup in plan.lookups])
        for lookup, factors in zip(plan.lookups, columns, strict=True):
            codes.append(_entries(lookup, factors.values.tolist(), table).take(factors.codes, mode="clip"))
    return Inputs(numbers, codes, dtype)


def write_output(plan: ColumnMap, table: Table, inputs: Inputs, empty: Allocate = np.empty) -> Data:
    """One pass, which writes an array or a CSR matrix."""
    numbers, codes, dtype = inputs
    shape = table.n, plan.width
    single = dtype is not FLOAT64 and np.can_cast(dtype, np.float32)
    if plan.sparse:
        data, indices, starts, infinite = kernels.column_maps.write_sparse(table.n, numbers, codes, plan.layout, single)
        if len(data) < 2**31:
            starts = starts.astype(np.int32)
        container = sparse.csr_array if get_config().get("sparse_interface") == "sparray" else sparse.csr_matrix
        out = container((data.astype(dtype, copy=False), indices, starts), shape)
    else:
        out = (np.zeros if plan.lookups else empty)(shape, np.float32 if single else np.float64)
        infinite = bool(plan.width) and kernels.column_maps.write_dense(table.n, numbers, codes, plan.layout, out)
        out = out.astype(dtype, copy=False)
    if infinite:
        _refuse_infinity(table, plan.sources[~np.isin(plan.places, list(plan.unchecked))])
    return out


def apply_map(plan: ColumnMap, table: Table, empty: Allocate = np.empty) -> Data:
    """The mapped table, or None where ``read_inputs`` gives None."""
    inputs = read_inputs(plan, table)
    return None if inputs is None else write_output(plan, table, inputs, empty)
