"""No graph is handed over until it has answered some rows as the model does."""

from typing import Any

import numpy as np
from onnx import ModelProto
from sklearn.base import is_regressor

from fastml._typing import Array, Data
from fastml.export._foreign import session_of
from fastml.export._inputs import feed
from fastml.export._unwrapping import refusal

# Shares of the largest answer. They leave room for the rounding of long sums that cancel, in each precision.
SINGLE_TOLERANCE = 1e-3
DOUBLE_TOLERANCE = 1e-6


def _allowance(values: Array, tolerance: float) -> float:
    return tolerance * float(abs(values[np.isfinite(values)]).max(initial=0))


def _are_ties(expected: dict[str, Array], tolerance: float) -> Array | bool:
    """The rows whose label rounding may decide."""
    for method, sign in (("predict_proba", 1), ("decision_function", 1), ("transform", -1)):
        if method in expected:
            scores = sign * expected[method].reshape(len(expected[method]), -1)
            scores = scores if scores.shape[1] > 1 else np.hstack([scores, np.zeros_like(scores)])
            second, best = np.sort(scores)[:, -2:].T
            return np.asarray(best - second <= _allowance(best, tolerance))
    return False


def require_same_answers(model: Any, graph: ModelProto, X: Data, expected: dict[str, Array], *, single: bool) -> None:
    tolerance = SINGLE_TOLERANCE if single else DOUBLE_TOLERANCE
    inputs = feed(graph, X)
    try:
        answers = session_of(graph).run(list(expected), inputs)
    except Exception as error:  # onnxruntime has no common class for its errors.
        raise refusal(model, f"onnxruntime cannot run its graph. {error}") from error
    for (method, right), found in zip(expected.items(), answers, strict=True):
        if found.shape != right.shape:
            raise refusal(model, f"its graph's {method} has the shape {found.shape}, not {right.shape}.")
        if right.dtype.kind == "f" and (method != "predict" or is_regressor(model)):
            same = np.isclose(found, right, 0, _allowance(right, tolerance), equal_nan=True)
            same = same.reshape(len(right), -1).all(axis=1)
        else:
            same = (found == right).reshape(len(right), -1).all(axis=1) | _are_ties(expected, tolerance)
        if not same.all():
            count = f"{np.count_nonzero(~same):,} of {len(same):,}"
            raise refusal(model, f"its graph's {method} differs from its own on {count} rows of X.")
