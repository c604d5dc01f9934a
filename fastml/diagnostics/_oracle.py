"""The best value of a user's own score, which is the zero of its error."""

from typing import Any

import numpy as np

from fastml._typing import Array, Data


class _Oracle:
    """It passes for the model, but gives the true answers."""

    def __init__(self, model: Any, y: Array) -> None:
        self.model = model
        self.y = y

    def __getattr__(self, name: str) -> Any:
        if name in ("decision_function", "predict_log_proba"):
            raise AttributeError(name)
        return getattr(self.model, name)

    def __sklearn_tags__(self) -> Any:
        return self.model.__sklearn_tags__()

    def predict(self, X: Data) -> Array:
        return self.y

    def predict_proba(self, X: Data) -> Array:
        return np.asarray(self.y[:, None] == self.model.classes_, float)

    def score(self, X: Data, y: Data) -> float:
        return 1.0


def best_score(scorer: Any, model: Any, X: Data, y: Array) -> float:
    """What the true answers score; or 0, if the scorer wants more than predictions and probabilities."""
    try:
        return float(scorer(_Oracle(model, y), X, y))
    except (AttributeError, ValueError):
        return 0.0
