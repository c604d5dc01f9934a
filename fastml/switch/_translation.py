"""From a call that was written for scikit-learn to the one that poses the same problem to fastml."""

from collections.abc import Callable, Mapping
from functools import cache
from inspect import Parameter, Signature, signature
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import is_classifier

from fastml._base.input.lazy import is_dask
from fastml._base.input.targets import encode_labels, has_several_columns, row_weights, shape_of
from fastml._base.rules import UnsupportedError
from fastml._base.search.origins import is_constant
from fastml._typing import Data

_MACHINE = {"_weighs_scale": False, "_sparse_coefficients": True}
# Private settings that undo a departure which no parameter controls, by the class's name.
SAME_PROBLEM: dict[str, dict[str, Any]] = {
    **{name: {"_stops_plainly": True} for name in ("MLPClassifier", "SGDClassifier", "SGDRegressor", "Perceptron")},
    **dict.fromkeys(("SVR", "OneClassSVM"), _MACHINE),
    "SVC": _MACHINE | {"_follows_votes": True},
    "CategoricalNB": {"_truncates": True},
    "MLPRegressor": {"_stops_plainly": True, "_raw_targets": True},
    "HistGradientBoostingClassifier": {"_limits_steps": False},
    "HistGradientBoostingRegressor": {"_limits_steps": False, "_absolute_tol": True},
    **{
        f"{forest}{task}": {"_unanswered": 0.0}
        for forest in ("RandomForest", "ExtraTrees")
        for task in ("Classifier", "Regressor")
    },
}
# In scikit-learn a row of zero weight still takes a place in these models' folds or leaves.
_COUNTING_ROWS = ("CV", "HistGradientBoostingClassifier", "HistGradientBoostingRegressor")
# What scikit-learn's signatures show for a default that is on its way out.
_PLACEHOLDERS = ("deprecated", "warn")


@cache
def signature_of(function: Callable[..., Any]) -> Signature:
    return signature(function)


def _is_one_of(value: Any, *words: str) -> bool:
    return isinstance(value, str) and value in words


def _is_default(value: Any, parameter: Parameter) -> bool:
    """After pickle, a default is equal to the signature's but not the same object."""
    return value is parameter.default or (is_constant(value) and bool(value == parameter.default))


def settings_for(ours: type, theirs: type, values: Mapping[str, Any]) -> dict[str, Any]:
    """scikit-learn's defaults are passed on too, since some of ours mean something else."""
    known = signature_of(ours).parameters
    settings = {}
    for name, parameter in signature_of(theirs).parameters.items():
        value = values[name]
        if name in known and not _is_one_of(value, *_PLACEHOLDERS):
            settings[name] = value
        elif not (_is_default(value, parameter) or _is_one_of(value, *_PLACEHOLDERS)):
            raise UnsupportedError(f"There is no parameter {name}.")
    if _is_one_of(settings.get("solver"), "lbfgs") and _is_one_of(known["solver"].default, "auto"):
        del settings["solver"]  # every solver of a convex problem finds the same optimum
    return settings


def check_call(function: Callable[..., Any], args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> None:
    """Refuse arguments that the function does not have, and arrays that are meant to stay with another library."""
    if get_config()["array_api_dispatch"]:
        raise UnsupportedError("array_api_dispatch is on.")
    parameters = signature_of(function).parameters
    kinds = [parameter.kind for parameter in parameters.values()]
    if Parameter.VAR_KEYWORD not in kinds and (unknown := sorted(kwargs.keys() - parameters.keys())):
        raise UnsupportedError(f"There is no argument {unknown[0]}.")
    if Parameter.VAR_POSITIONAL not in kinds and len(args) > kinds.count(Parameter.POSITIONAL_OR_KEYWORD):
        raise UnsupportedError("There are too many positional arguments.")


def check_features(model: Any, X: Data) -> None:
    """Refuse a sparse X for a function of two rows: fastml would give it dense rows, and scikit-learn sparse ones."""
    for name in ("metric", "kernel", "affinity"):
        if callable(vars(model).get(name)) and sparse.issparse(X):
            raise UnsupportedError(f"X is sparse, and its {name} is a function that may expect sparse rows.")


def check_targets(model: Any, y: Data, sample_weight: Data) -> None:
    """Refuse weights of zero where fastml would drop a class or a row that scikit-learn keeps, and a sparse y."""
    if sparse.issparse(y):
        raise UnsupportedError("y is sparse, and so must the predictions be.")
    given = getattr(model, "class_weight", None)
    for factors in given if isinstance(given, list) else [given]:
        if isinstance(factors, Mapping) and not all(factors.values()):
            raise UnsupportedError("A class has no weight.")
    if y is None or sample_weight is None or isinstance(y, str) or isinstance(sample_weight, str):
        return
    weights = row_weights(sample_weight, *shape_of(y)[:1])
    if weights is None or weights.all():
        return
    if type(model).__name__.endswith(_COUNTING_ROWS):
        raise UnsupportedError("Some rows have no weight.")
    if is_classifier(model):
        for labels in np.asarray(y).T if has_several_columns(y) else [y]:
            if not np.bincount(encode_labels(labels, len(weights)).codes, weights).all():
                raise UnsupportedError("A class has no weight.")


def as_read(value: Any) -> Any:
    """An argument as scikit-learn's models read it: they gather a Dask collection, and ignore a mask."""
    if type(value) is np.ndarray:
        return value
    if is_dask(value):
        return value.compute()
    return value.data if isinstance(value, np.ma.MaskedArray) else value
