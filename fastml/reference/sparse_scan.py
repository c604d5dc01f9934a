"""Manhattan search among sparse rows."""

from fastml._typing import Array, Matrix
from fastml.reference import minkowski
from fastml.reference._twin import dense, twin


@twin(lambda given, compiled, expected: minkowski.as_near(dense(given.queries), dense(given.X), 1, compiled, expected))
def nearest(queries: Matrix, X: Matrix, count: int) -> tuple[Array, Array]:
    """The distances to, and the numbers of, each query's nearest rows."""
    return minkowski.nearest(dense(queries), dense(X), 1, count)
