"""What a parameter may be, and the error when it is not."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np


class UnsupportedError(ValueError, TypeError):
    """fastml does not take this option or input. It is raised before any work is done.

    Under :func:`accelerate` it is the one signal on which a call runs in scikit-learn instead.

    Examples
    --------
    >>> import fastml
    >>> try:
    ...     fastml.SVC(kernel="cubic").fit([[0], [1]], [0, 1])
    ... except fastml.UnsupportedError as error:
    ...     print(str(error)[:21])
    kernel must be one of
    """


@dataclass(frozen=True)
class Rule:
    wanted: str
    allows: Callable[[Any], bool]

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(f"{self.wanted} or {other.wanted}", lambda value: self.allows(value) or other.allows(value))

    def check(self, name: str, value: object) -> None:
        if not self.allows(value):
            raise UnsupportedError(f"{name} must be {self.wanted}; got {value!r}.")


def number(wanted: str, test: Callable[[Any], bool]) -> Rule:
    return Rule(wanted, lambda value: isinstance(value, float | int | Real) and math.isfinite(value) and test(value))


def integer(least: int) -> Rule:
    return Rule(f"an integer >= {least}", lambda value: isinstance(value, int | Integral) and int(value) >= least)


def one_of(*names: str) -> Rule:
    return Rule(f"one of {', '.join(map(repr, names))}", lambda value: isinstance(value, str) and value in names)


def each(rule: Rule) -> Rule:
    def allows(values: Any) -> bool:
        return np.ndim(values) == 1 and len(values) > 0 and all(map(rule.allows, np.asarray(values).tolist()))

    return Rule(f"a list in which each is {rule.wanted}", allows)


def instance(wanted: str, *types: type) -> Rule:
    return Rule(wanted, lambda value: isinstance(value, types))


NONE = instance("None", type(None))
FLAG = instance("True or False", bool, np.bool_)
CALLABLE = Rule("a callable", callable)
ARRAY = Rule("an array", lambda value: not isinstance(value, str) and np.ndim(value) > 0)
REAL = number("a finite number", lambda value: True)
POSITIVE = number("a finite number > 0", lambda value: value > 0)
NON_NEGATIVE = number("a finite number >= 0", lambda value: value >= 0)
FRACTION = number("a number in [0, 1)", lambda value: 0 <= value < 1)
SHARE = number("a number in [0, 1]", lambda value: 0 <= value <= 1)
INFINITY = Rule("infinity", lambda value: isinstance(value, float) and value == math.inf)
VERBOSE = FLAG | integer(0)
SEED = NONE | integer(0) | instance("a numpy.random.RandomState", np.random.RandomState)
CLASS_WEIGHT = NONE | one_of("balanced") | instance("a dict from class to weight", Mapping)
