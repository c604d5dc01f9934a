"""The model that does the work, and the error when it cannot be exported."""

from typing import Any

from sklearn.utils.validation import check_is_fitted

from fastml._base.rules import UnsupportedError
from fastml.switch._models import StandIn

SEARCHES = ("GridSearchCV", "RandomizedSearchCV", "HalvingGridSearchCV", "HalvingRandomSearchCV")


def refusal(model: Any, reason: str) -> UnsupportedError:
    return UnsupportedError(f"{type(model).__name__} cannot be exported: {reason}")


def library_name(model: Any) -> str | None:
    """The name of its class, if that is fastml's or scikit-learn's. A user's subclass may answer in any way."""
    return type(model).__name__ if type(model).__module__.partition(".")[0] in ("fastml", "sklearn") else None


def unwrapped(model: Any) -> Any:
    """A search's best model, or the fastml model that a stand-in holds."""
    if library_name(model) in SEARCHES:
        check_is_fitted(model)
        if not model.refit:
            raise refusal(model, "with refit=False it has no best model.")
        return unwrapped(model.best_estimator_)
    return model._model if isinstance(model, StandIn) and model._model is not None else model
