"""Running a kernel beside its twin, and comparing them as the twin declares."""

import inspect
from collections.abc import Callable
from functools import wraps
from types import ModuleType
from typing import Any

import numpy as np

from fastml.reference._twin import Claim, Run

Function = Callable[..., Any]


class ParityError(AssertionError):
    """A compiled kernel and its NumPy twin disagree.

    Raised under ``fastml.config(backend="checked")``. The message names the kernel, the output and the worst
    difference.

    Examples
    --------
    >>> import fastml
    >>> issubclass(fastml.ParityError, AssertionError)
    True
    """


def twins_in(module: ModuleType) -> dict[str, Function]:
    return {name: member for name, member in vars(module).items() if hasattr(member, "contract")}


def verify(kernel_name: str, claim: Claim) -> None:
    compiled, expected = np.asarray(claim.compiled, float), np.asarray(claim.expected, float)
    if compiled.shape != expected.shape:
        raise ParityError(f"{kernel_name}: {claim.output} has shape {compiled.shape}, the twin's {expected.shape}")
    tolerance = np.broadcast_to(claim.tolerance, expected.shape)
    same = (compiled == expected) | (np.isnan(compiled) & np.isnan(expected))
    excess = np.where(same, 0, np.nan_to_num(abs(compiled - expected) - tolerance, nan=np.inf))
    if (excess > 0).any():
        worst = tuple(map(int, np.unravel_index(excess.argmax(), excess.shape)))
        raise ParityError(
            f"{kernel_name}: {claim.output}{list(worst) or ''} is {compiled[worst]:.17g} but the twin gives "
            f"{expected[worst]:.17g}, a difference of {abs(compiled[worst] - expected[worst]):.3g} where "
            f"{tolerance[worst]:.3g} is allowed"
        )


def checked(kernel: Function, twin: Function) -> Function:
    """A function that returns what ``kernel`` does, after comparing it with ``twin``."""
    compare, writes = twin.__dict__["contract"]
    signature, name = inspect.signature(twin), f"{twin.__module__.rpartition('.')[2]}.{twin.__name__}"

    def spare(arguments: dict[str, Any]) -> dict[str, Any]:
        return arguments | {key: np.copy(arguments[key]) for key in writes if arguments[key] is not None}

    @wraps(twin)
    def run_both(*args: Any, **kwargs: Any) -> Any:
        call = signature.bind(*args, **kwargs)
        call.apply_defaults()
        before, copies = spare(call.arguments), spare(call.arguments)
        compiled = Run(result=kernel(*call.args), **call.arguments)
        with np.errstate(all="ignore"):
            for claim in compare(Run(**before), compiled, Run(result=twin(**copies), **copies)):
                verify(name, claim)
        return compiled.result

    return run_both
