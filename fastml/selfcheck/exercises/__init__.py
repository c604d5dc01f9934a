"""For each kernel, calls with random arguments of a given shape. Under the checked backend, they test it."""

from importlib import import_module
from pkgutil import iter_modules

from fastml.selfcheck.exercises._case import EXERCISES, Case

__all__ = ["EXERCISES", "Case"]

for _module in iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")
