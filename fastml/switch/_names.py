"""Which of scikit-learn's public names fastml has too, and the stand-in for each."""

from collections.abc import Iterator
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import sklearn

from fastml._base.search.origins import library
from fastml.switch._classes import class_stand_in
from fastml.switch._functions import function_stand_in
from fastml.switch._inspection import inspection_stand_ins


@cache
def public_modules() -> list[ModuleType]:
    """All are imported before any is switched, so that scikit-learn's own code keeps its own classes."""
    members = [getattr(sklearn, name) for name in sklearn.__all__]
    return [member for member in members if isinstance(member, ModuleType)] + [sklearn.metrics.pairwise]


def _counterparts() -> Iterator[tuple[Any, Any]]:
    """Each of scikit-learn's classes and functions with fastml's of the same path."""
    for module in public_modules():
        path = module.__name__.replace("sklearn", "fastml")
        if find_spec(path) is None:
            continue
        package = import_module(path)
        for name in package.__all__:
            ours = getattr(package, name)
            if name in vars(module) and callable(ours) and library(ours) == "fastml":
                yield vars(module)[name], ours


@cache
def replacements() -> dict[Any, Any]:
    """The stand-ins, by what they stand in for."""
    return inspection_stand_ins() | {
        theirs: (class_stand_in if isinstance(theirs, type) else function_stand_in)(theirs, ours)
        for theirs, ours in dict(_counterparts()).items()
    }


@cache
def stand_ins() -> dict[str, Any]:
    return {stand_in.__name__: stand_in for stand_in in replacements().values()}
