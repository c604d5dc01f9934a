"""A column map as its kernel takes it."""

from typing import NamedTuple

from fastml._typing import Array


class Layout(NamedTuple):
    """Each of d numbers and c look-ups is a term, which gives at most one entry to a row. Integers are int32."""

    affine: Array  # (4, d) centres, scales, shifts and fills: (x - centre) * scale + shift, or the fill for NaN
    places: Array  # (d,) the output column of each number
    starts: Array  # (c,) look-up j takes entry starts[j] + code of the next two
    slots: Array  # an output column
    values: Array  # what goes there; zero writes nothing
    order: Array  # (d + c,) the terms from left to right, where look-up j is term d + j
    width: int
