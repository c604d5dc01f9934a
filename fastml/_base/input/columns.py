"""The target, the weights and the offset given as names of columns of X, which keeps them with their rows."""

from collections.abc import Callable
from functools import wraps
from inspect import BoundArguments, signature
from typing import Any, TypeVar, cast

from fastml._base.input.frames import column_names, is_arrow
from fastml._base.input.lazy import refuse_lazy_polars
from fastml._typing import Data

Method = TypeVar("Method", bound=Callable[..., Any])
VECTORS = ("y", "sample_weight", "offset")  # the arguments that may be names


def _labels(X: Data) -> list[Any]:
    return column_names(X) or list(X.columns)  # a Dask frame has only the second


def _without(X: Data, names: list[str]) -> Data:
    if not names:
        return X
    if is_arrow(X):
        return X.drop_columns(names)
    return X.drop(columns=names) if hasattr(type(X), "iloc") else X.drop(names)  # pandas' and Dask's way, or polars'


def _named_column(X: Data, role: str, name: str) -> Data:
    if not hasattr(X, "columns"):
        raise ValueError(f"{role}={name!r} names a column, so X must be a data frame; got {type(X).__name__}.")
    if (count := _labels(X).count(name)) != 1:
        raise ValueError(f"{role}={name!r} must name one column of X, but X has {count} of that name.")
    return X[name]


def take_columns(X: Data, **vectors: Data) -> tuple[Data, dict[str, Data]]:
    """X without the columns that the vectors name; and the vectors, with those columns in place of the names."""
    refuse_lazy_polars(X)
    names = {role: name for role, name in vectors.items() if isinstance(name, str)}
    columns = {role: _named_column(X, role, name) for role, name in names.items()}
    return _without(X, list(dict.fromkeys(names.values()))), vectors | columns


def take_groups(model: Any, X: Data, groups: Data, *vectors: Data) -> tuple[Data, Data]:
    """X and the groups. A column that they name leaves X, unless it is also a feature or one of the vectors."""
    if not isinstance(groups, str):
        return X, groups
    refuse_lazy_polars(X)
    column = _named_column(X, "groups", groups)
    needed = [*getattr(model, "feature_names_in_", ()), *(name for name in vectors if isinstance(name, str))]
    return X if groups in needed else _without(X, [groups]), column


def remember_columns(model: Any, *vectors: Data) -> None:
    """Of the target and the weights. Not the offset: a prediction that is not given it must not quietly go without."""
    vars(model).pop("_named_columns", None)
    if names := [name for name in vectors if isinstance(name, str)]:
        model._named_columns = names


def features_of(model: Any, X: Data) -> Data:
    """X without any columns that the fit took as its target or its weights."""
    names = getattr(model, "_named_columns", None)
    return _without(X, [name for name in _labels(X) if name in names]) if names and hasattr(X, "columns") else X


def has_names(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    return any(isinstance(value, str) for value in (*args, *kwargs.values()))


def with_columns(method: Callable[..., Any], *args: Any, **kwargs: Any) -> tuple[BoundArguments, dict[str, Data]]:
    """The arguments of a call after ``take_columns``; and the vectors as they were given."""
    call = signature(method).bind(*args, **kwargs)
    given = {role: call.arguments[role] for role in VECTORS if role in call.arguments}
    X, vectors = take_columns(call.arguments["X"], **given)
    call.arguments.update(vectors, X=X)
    return call, given


def fitting_by_name(method: Method) -> Method:
    """Let ``fit`` or ``partial_fit`` take names for its vectors."""
    if "X" not in signature(method).parameters:
        return method

    @wraps(method)
    def fit(self: Any, *args: Any, **kwargs: Any) -> Any:
        given: dict[str, Data] = {}
        if has_names(args, kwargs):
            call, given = with_columns(method, self, *args, **kwargs)
            args, kwargs = call.args[1:], call.kwargs
        fitted = method(self, *args, **kwargs)
        if given or method.__name__ == "fit":
            remember_columns(self, given.get("y"), given.get("sample_weight"))
        return fitted

    return cast(Method, fit)
