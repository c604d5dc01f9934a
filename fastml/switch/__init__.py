"""Run a scikit-learn program unchanged: its names resolve to stand-ins that use fastml where they can.

A stand-in is stored as ``fastml.switch.<its name>``, which can be imported whether or not the switch is on.
"""

from typing import Any

from fastml._base.publishing import publish
from fastml.switch._names import stand_ins
from fastml.switch._switching import accelerate, unswitched_instance

__all__ = ["accelerate", "unswitched_instance"]


def __getattr__(name: str) -> Any:
    if name.startswith("_") or name not in stand_ins():
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return stand_ins()[name]


publish(__name__)
