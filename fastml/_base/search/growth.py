"""Along a learning curve, a model that goes on from the size before, and that takes a scaler's work upon itself."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastml._base.maps.steps import chained, map_steps
from fastml._base.search.plan import Step
from fastml._base.search.protocol import attempt
from fastml._typing import Array, Data

EXTREME_SCALE = 1e50  # beyond it or its inverse, the squares of the unscaled columns may leave float64's range


class Growth:
    """One series of fits. A scaler reads each row once, and its output is never made."""

    def __init__(self, path: Sequence[Step]) -> None:
        *before, self.step = (step for step in path if not step.is_skipped)
        self.scaler = before[0].fresh() if before else None
        self.is_open = len(before) <= 1 and all(_is_scaler(step.prototype) for step in before)
        self.rows = 0  # that have been read
        self.progress: Any = None

    def fit(self, model: Any, X: Data, y: Data, params: dict[str, Any]) -> bool:
        """Whether ``model`` is now fitted, to answer as the whole path would. After a failure, none is."""
        is_own = len(self.step.own(params)) == len(params)
        if not (self.is_open and is_own and model._fits_further(X)):
            return False
        self.progress = attempt(self._fit, model, X, y, self.step.own(params))
        self.is_open = self.progress is not None and not isinstance(self.progress, Exception)
        return self.is_open

    def _fit(self, model: Any, X: Array, y: Data, params: dict[str, Any]) -> Any:
        scale = None
        if self.scaler is not None:
            scale = _scale_of(self.scaler.partial_fit(X[self.rows :]))
            if scale is None:
                return None
        self.rows = len(X)
        return model._fit_further(self.progress, X, y, scale, **params)


def _is_scaler(transformer: Any) -> bool:
    """The column maps that learn from a stream only shift and scale each column."""
    return map_steps(transformer) == [transformer] and hasattr(transformer, "partial_fit")


def _scale_of(scaler: Any) -> Array | None:
    """The factor on each column. None if the scaler does more, as when it clips, or if a factor is extreme."""
    plan = chained([scaler], scaler.n_features_in_)
    if plan is None:
        return None
    center, scale, shift, _ = plan.affine
    is_moderate = scale.min() > 1 / EXTREME_SCALE and scale.max() < EXTREME_SCALE
    return scale if is_moderate and np.isfinite(center + shift).all() else None
