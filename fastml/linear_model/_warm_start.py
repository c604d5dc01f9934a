"""The start that ``warm_start`` asks for."""

from typing import Any

import numpy as np

from fastml._base.input.features import to_dense
from fastml._typing import Array


def warm_start_of(model: Any) -> Array | None:
    """Rows of [w, b] from an earlier fit, or from a ``coef_`` that was set by hand, with or without ``intercept_``.

    Ask before reading X, which forgets the earlier fit.
    """
    if not model.warm_start or getattr(model, "coef_", None) is None:
        return None
    coefficients = np.atleast_2d(
        np.asarray(to_dense(model.coef_) if hasattr(model.coef_, "toarray") else model.coef_, float)
    )
    intercepts = np.ravel(getattr(model, "intercept_", 0.0))
    if len(intercepts) not in (1, len(coefficients)):
        raise ValueError(f"warm_start needs an intercept_ for each of coef_'s {len(coefficients)} rows, or just one.")
    return np.column_stack([coefficients, np.broadcast_to(intercepts, len(coefficients))])


def check_warm_start(start: Array | None, outputs: int, columns: int) -> None:
    if start is not None and start.shape != (outputs, columns + 1):
        raise ValueError(
            "warm_start needs the same number of columns, and of classes or targets, as the last fit. These data need "
            f"{outputs} x {columns} coefficients, but coef_ has {len(start)} x {start.shape[1] - 1}."
        )
