"""The stand-in for a function."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from fastml._base.rules import UnsupportedError
from fastml.switch._models import HOME, STAND_INS
from fastml.switch._report import timed
from fastml.switch._translation import check_call


def function_stand_in(theirs: Callable[..., Any], ours: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(theirs)
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            check_call(ours, args, kwargs)
            result = timed(theirs.__name__, None, ours, *args, **kwargs)
        except UnsupportedError as refusal:
            reason = str(refusal)
        else:
            if type(result) in STAND_INS:  # a new pipeline or column transformer
                result.__class__ = STAND_INS[type(result)]
            return result
        return timed(theirs.__name__, reason, theirs, *args, **kwargs)

    call.__module__ = HOME
    return call
