"""Dates and durations are refused as numbers.

Their numbers depend on a unit that the user never chose, and a missing one would pass as a huge number.
"""

import datetime
from typing import Any

import numpy as np

from fastml._base.rules import UnsupportedError
from fastml._typing import Data

SCALARS = (np.datetime64, np.timedelta64, datetime.date, datetime.time, datetime.timedelta)
ARROW_TYPES = ("timestamp", "date", "time", "duration", "month_day_nano_interval")


def _is_temporal(dtype: Any) -> bool:
    """Of a type of NumPy's, pandas', polars' or Arrow's."""
    if getattr(dtype, "name", "") == "category":
        return _is_temporal(dtype.categories.dtype)
    if hasattr(dtype, "kind"):
        return dtype.kind in ("m", "M") or hasattr(dtype, "freq")
    return dtype.is_temporal() if hasattr(dtype, "is_temporal") else str(dtype).startswith(ARROW_TYPES)


def _holds_dates(objects: Data) -> bool:
    return any(issubclass(kind, SCALARS) for kind in set(map(type, np.asarray(objects).flat)))


def _is_object(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind == "O"


def refuse_dates(values: Data, name: str) -> None:
    if hasattr(values, "column_names"):
        found = [column.name for column in values.schema if _is_temporal(column.type)]
    elif hasattr(values, "columns") and hasattr(values, "dtypes"):
        found = [
            column
            for at, (column, dtype) in enumerate(zip(values.columns, values.dtypes, strict=True))
            if _is_temporal(dtype) or (_is_object(dtype) and _holds_dates(values.iloc[:, at]))
        ]
    else:
        dtype = getattr(values, "dtype", getattr(values, "type", None))
        found = [None] * (_is_temporal(dtype) or (_is_object(dtype) and _holds_dates(values)))
    if found:
        where = "" if found[0] is None else f" in column {found[0]!r}"
        raise UnsupportedError(
            f"Input {name} holds dates or durations{where}. Convert them to numbers in your own unit."
        )
