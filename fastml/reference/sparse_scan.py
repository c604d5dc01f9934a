"""Manhattan and Euclidean search among sparse rows."""

from collections.abc import Iterator

from fastml._typing import Array, Matrix
from fastml.reference import minkowski
from fastml.reference._twin import Claim, Run, dense, twin


@twin(lambda given, compiled, expected: minkowski.as_near(dense(given.queries), dense(given.X), 1, compiled, expected))
def nearest(queries: Matrix, X: Matrix, count: int) -> tuple[Array, Array]:
    """The distances to, and the numbers of, each query's nearest rows."""
    return minkowski.nearest(dense(queries), dense(X), 1, count)


def _same_rows(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    return minkowski.same_rows(dense(given.queries), dense(given.X), given.power, given.radius, compiled)


@twin(_same_rows)
def within(queries: Matrix, X: Matrix, power: float, radius: float) -> tuple[Array, Array, Array]:
    """The distances to, and the numbers of, the rows within the radius, nearest first; and where each query's start."""
    return minkowski.within(dense(queries), dense(X), power, radius)
