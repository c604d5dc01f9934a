"""Telling a Dask collection without importing Dask, and refusing one where it does not belong."""

import sys

from fastml._base.input.frames import is_instance
from fastml._base.rules import UnsupportedError
from fastml._typing import Data


def is_dask(values: Data) -> bool:
    """An xarray has the method even when it is in memory, and Dask need not be installed then."""
    has_method = hasattr(type(values), "__dask_graph__")
    return has_method and "dask" in sys.modules and bool(sys.modules["dask"].is_dask_collection(values))


def refuse_dask(values: Data, name: str = "X") -> None:
    if is_dask(values):
        raise UnsupportedError(f"This takes no Dask collection. If {name} fits in memory, pass {name}.compute().")


def refuse_lazy_polars(values: Data, name: str = "X") -> None:
    if is_instance(values, "polars", "LazyFrame"):
        raise TypeError(f"{name} is a polars LazyFrame, which has no rows yet. Pass {name}.collect().")


def unlabelled(values: Data) -> Data:
    """The Dask array inside a lazy xarray, which lacks its methods; anything else as it is."""
    return values.data if is_instance(values, "xarray", "DataArray") and is_dask(values) else values


def refuse_lazy_frames(**vectors: Data) -> None:
    """For an X in memory: computed again, a Dask frame may give its rows in another order than it gave X."""
    for role, values in vectors.items():
        if is_dask(values) and hasattr(type(values), "divisions"):
            raise UnsupportedError(
                f"X is in memory but {role} is a Dask column, whose rows have no fixed order. Compute one frame that "
                "holds both, and take both from it."
            )
