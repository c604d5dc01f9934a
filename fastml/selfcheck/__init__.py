"""``python -m fastml.selfcheck`` runs every kernel against its twin on this machine."""

from itertools import product

import numpy as np

from fastml._backend import ParityError, config, serial_blas, show_config
from fastml.selfcheck.exercises import EXERCISES, Case

DTYPES: list[type[np.floating]] = [np.float32, np.float64]
SHAPES = [(1, 1, 1), (7, 3, 2), (65, 17, 9), (310, 130, 33)]  # ragged against every vector and tile


def main() -> int:
    """Print a line for each kernel, and return the exit status: 1 if any disagreed."""
    show_config()
    failures = 0
    for name, exercise in EXERCISES.items():
        try:
            with config(backend="checked"), serial_blas():
                for (n, d, k), dtype, sparse in product(SHAPES, DTYPES, (False, True)):
                    exercise(Case(n, d, k, dtype, sparse, np.random.default_rng(0)))
        except ParityError as error:
            failures += 1
            print(f"MISMATCH  {error}")
        else:
            print(f"ok        {name}")
    print(f"{len(EXERCISES) - failures} of {len(EXERCISES)} kernels agree with their twins")
    return int(failures > 0)
