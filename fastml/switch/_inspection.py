"""Partial dependence, which reads the private state of any model that it takes for one of scikit-learn's trees."""

from collections.abc import Callable
from functools import wraps
from inspect import signature
from typing import Any

import sklearn

from fastml.switch._models import HOME, StandIn


def _by_predictions(function: Callable[..., Any]) -> Callable[..., Any]:
    """Average the predictions of a model that fastml fitted, on the scale that the "recursion" method has."""

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        bound = signature(function).bind(*args, **kwargs)
        bound.apply_defaults()
        given = bound.arguments
        model = given["estimator"]
        may_recurse = given["method"] != "brute" and given["kind"] == "average" and given["sample_weight"] is None
        if may_recurse and isinstance(model, StandIn) and model._model is not None:
            given["method"] = "brute"
            is_boosted = isinstance(model, sklearn.ensemble.HistGradientBoostingClassifier)
            if is_boosted and given["response_method"] == "auto":
                given["response_method"] = "decision_function"
        return function(*bound.args, **bound.kwargs)

    call.__module__ = HOME
    return call


def inspection_stand_ins() -> dict[Any, Any]:
    function = sklearn.inspection.partial_dependence
    display = sklearn.inspection.PartialDependenceDisplay
    plot = classmethod(_by_predictions(display.from_estimator.__func__))
    namespace = {"from_estimator": plot, "__module__": HOME, "__doc__": display.__doc__}
    return {function: _by_predictions(function), display: type(display.__name__, (display,), namespace)}
