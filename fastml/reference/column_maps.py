"""A column map written out."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from fastml._types.layout import Layout
from fastml._typing import Array
from fastml.reference._twin import Claim, Run, epsilon, twin
from fastml.reference.summaries import Numbers, numbers_matrix

Codes = Array | list[Array]


def _entries(n: int, numbers: Numbers, codes: Codes, layout: Layout) -> tuple[csr_array, bool]:
    X = numbers_matrix(n, numbers)
    center, scale, shift, fill = layout.affine
    with np.errstate(invalid="ignore", over="ignore"):
        mapped = np.where(np.isnan(X), fill, (X - center) * scale + shift)
    looked_up = np.reshape(codes, (-1, n)).T.astype(int) + layout.starts
    values = np.hstack([mapped, layout.values[looked_up]])
    columns = np.hstack([np.broadcast_to(layout.places, X.shape), layout.slots[looked_up]])
    stored = values != 0
    entries = csr_array((values[stored], (stored.nonzero()[0], columns[stored])), (n, layout.width))
    return entries, bool(np.isinf(X).any())


def _rounding(given: Run, right: Array, columns: Array | slice) -> Array:
    """A fused multiply-add does not round the product, whose size is at most that of the result plus the shift."""
    shifts = np.zeros(given.layout.width)
    shifts[given.layout.places] = abs(given.layout.affine[2])
    return np.asarray(2 * epsilon(right) * (abs(right) + shifts[columns]))


def _same_array(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    yield Claim("infinite", compiled.result, expected.result)
    yield Claim("out", compiled.out, expected.out, _rounding(given, expected.out, slice(None)))


@twin(_same_array, writes="out")
def write_dense(n: int, numbers: Numbers, codes: Codes, layout: Layout, out: Array) -> bool:
    """Write the mapped rows into ``out``. True if a number was infinite."""
    entries, infinite = _entries(n, numbers, codes, layout)
    out[:] = entries.toarray()
    return infinite


def _same_matrix(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    found, right = (csr_array(run.result[:3], (given.n, given.layout.width)) for run in (compiled, expected))
    yield Claim("infinite", compiled.result[3], expected.result[3])
    yield Claim("canonical", found.has_canonical_format, True)
    rows, columns = (abs(found) + abs(right)).nonzero()
    if len(rows):
        values = right[rows, columns]
        yield Claim("entries", found[rows, columns], values, _rounding(given, values, columns))


@twin(_same_matrix)
def write_sparse(
    n: int, numbers: Numbers, codes: Codes, layout: Layout, single: bool
) -> tuple[Array, Array, Array, bool]:
    """The mapped rows as CSR's data, indices and row starts, without zeros; and whether a number was infinite."""
    entries, infinite = _entries(n, numbers, codes, layout)
    data = entries.data.astype(np.float32 if single else float)
    return data, entries.indices.astype(np.int32), entries.indptr.astype(np.int64), infinite
