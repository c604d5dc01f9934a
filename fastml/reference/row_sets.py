"""The sets of rows that make a batch's problems: groups, and resamples."""

from collections.abc import Iterator

import numpy as np

from fastml._typing import Array
from fastml.reference._twin import Claim, Run, twin


def _same_ranks(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    yield Claim("refusal", compiled.result is None, expected.result is None)
    if expected.result is not None:
        yield Claim("values", compiled.result[0], expected.result[0])
        yield Claim("codes", compiled.result[1], expected.result[1])


@twin(_same_ranks)
def rank_integers(ids: Array) -> tuple[Array, Array] | None:
    """The distinct ids in order, and each row's place among them. None if their range is wider than they are many."""
    if int(ids.max()) - int(ids.min()) >= len(ids):
        return None
    values, codes = np.unique(ids, return_inverse=True)
    return values, codes.astype(np.int32)


def _same_order(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    yield Claim("starts", compiled.result[0], expected.result[0])
    yield Claim("rows", compiled.result[1], expected.result[1])


@twin(_same_order)
def rows_by_code(codes: Array, count: int) -> tuple[Array, Array]:
    """The rows with code c, in their order, are rows[starts[c] : starts[c + 1]]. Returns starts and rows."""
    return np.append(0, np.bincount(codes, minlength=count).cumsum()), codes.argsort(kind="stable")


def _same_counts(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    yield Claim("counts", compiled.result, expected.result)


@twin(_same_counts)
def draw_counts(seed: int, first: int, count: int, n: int) -> Array:
    """How often each of n rows is among n draws by SplitMix64, for ``count`` resamples from number ``first`` on."""
    steps = 1 + np.arange(first * n, (first + count) * n, dtype=np.uint64)
    bits = np.uint64(seed) + steps * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> 27) * np.uint64(0x94D049BB133111EB)
    rows = (((bits ^ bits >> 31) >> 11) / 2**53 * n).astype(int).reshape(count, n)
    return np.array([np.bincount(drawn, minlength=n) for drawn in rows], np.int32)
