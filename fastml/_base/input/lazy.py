"""Telling a Dask collection without importing Dask, and refusing one where it does not belong."""

import sys

from fastml._typing import Data


def is_dask(values: Data) -> bool:
    """An xarray has the method even when it is in memory, and Dask need not be installed then."""
    has_method = hasattr(type(values), "__dask_graph__")
    return has_method and "dask" in sys.modules and bool(sys.modules["dask"].is_dask_collection(values))


def refuse_dask(values: Data, name: str = "X") -> None:
    if is_dask(values):
        raise TypeError(f"This takes no Dask collection. If {name} fits in memory, pass {name}.compute().")


def refuse_lazy_frames(**vectors: Data) -> None:
    """For an X in memory: computed again, a Dask frame may give its rows in another order than it gave X."""
    for role, values in vectors.items():
        if is_dask(values) and hasattr(type(values), "divisions"):
            raise ValueError(
                f"X is in memory but {role} is a Dask column, whose rows have no fixed order. Compute one frame that "
                "holds both, and take both from it."
            )
