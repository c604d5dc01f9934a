"""Names for the kinds of array that pass between the layers."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any
"""What the input layer returns: a C-ordered float array, a canonical ``csr_array`` or, if asked for, a ``Frame``."""
Data: TypeAlias = Any
"""Input as users hold it: lists, arrays, data frames, sparse matrices."""
Seed: TypeAlias = int | np.random.RandomState | None
