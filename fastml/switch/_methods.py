"""Putting a call of ours in front of a class's methods."""

from collections.abc import Callable
from functools import wraps
from inspect import getattr_static, isfunction
from typing import Any

from sklearn.utils.metaestimators import available_if

FITS = ("fit", "partial_fit", "fit_transform", "fit_predict")
_PLUMBING = ("_", "set_", "get_params", "get_metadata_routing")

# It gets the estimator, the method's name, the method itself, and the arguments.
Handler = Callable[[Any, str, Callable[..., Any], tuple[Any, ...], dict[str, Any]], Any]


def public_methods(kind: type) -> list[str]:
    names = [name for name in dir(kind) if not name.startswith(_PLUMBING) and isfunction(getattr(kind, name, None))]
    return [name for name in names if not isinstance(getattr_static(kind, name), staticmethod)]


def intercepted(kind: type, name: str, handler: Handler) -> Any:
    """The method with its signature, its docstring and any condition under which it exists, but run by ``handler``."""
    original = getattr_static(kind, name)

    @wraps(getattr(kind, name))
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        return handler(self, name, original.__get__(self, type(self)), args, kwargs)

    return method if isfunction(original) else available_if(lambda self: original.__get__(self, type(self)))(method)
