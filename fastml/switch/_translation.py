"""From a call that was written for scikit-learn to the one that poses the same problem to fastml."""

from collections.abc import Callable, Mapping
from functools import cache
from inspect import Parameter, Signature, signature
from typing import Any

from sklearn import get_config

from fastml._base.rules import UnsupportedError

# Private settings that undo a departure which no parameter controls, by the class's name.
SAME_PROBLEM: dict[str, dict[str, Any]] = {}
# What scikit-learn's signatures show for a default that is on its way out.
_PLACEHOLDERS = ("deprecated", "warn")


@cache
def signature_of(function: Callable[..., Any]) -> Signature:
    return signature(function)


def _is_one_of(value: Any, *words: str) -> bool:
    return isinstance(value, str) and value in words


def settings_for(ours: type, theirs: type, values: Mapping[str, Any]) -> dict[str, Any]:
    """scikit-learn's defaults are passed on too, since some of ours mean something else."""
    known = signature_of(ours).parameters
    settings = {}
    for name, parameter in signature_of(theirs).parameters.items():
        value = values[name]
        if name in known and not _is_one_of(value, *_PLACEHOLDERS):
            settings[name] = value
        elif value is not parameter.default and not _is_one_of(value, *_PLACEHOLDERS):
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
