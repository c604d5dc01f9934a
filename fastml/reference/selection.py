"""Each query's nearest rows, from a table of their distances."""

from fastml._typing import Array
from fastml.reference._twin import Claim, twin


@twin(lambda _, compiled, expected: [Claim("columns", compiled.result, expected.result)])
def least_columns(distances: Array, count: int) -> Array:
    """The columns of each row's least entries, least first. Of equal entries, the first is the lesser."""
    return distances.argsort(axis=1, kind="stable")[:, :count].copy()
