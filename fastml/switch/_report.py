"""What ran where, and for how long. Each process appends its calls to one journal, which is summed at the end."""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from time import perf_counter
from types import ModuleType
from typing import Any

from sklearn.base import BaseEstimator

from fastml._base.rules import UnsupportedError
from fastml.switch._methods import intercepted, public_methods

_journal: tuple[str, int] | None = None  # its path, and a descriptor that appends to it


def journal_path() -> str | None:
    return None if _journal is None else _journal[0]


def timed(label: str, reason: str | None, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call the function. ``reason`` says why it is scikit-learn's, and is None if it is fastml's."""
    if _journal is None:
        return function(*args, **kwargs)
    start = perf_counter()
    has_run = True
    try:
        return function(*args, **kwargs)
    except UnsupportedError:
        has_run = False
        raise
    finally:
        if has_run:
            os.write(_journal[1], f"{json.dumps([label, reason, perf_counter() - start])}\n".encode())


def keep_journal(path: str, modules: Iterable[ModuleType], replacements: Mapping[Any, Any]) -> None:
    """Start the journal. It also gets the calls of the estimators that fastml lacks."""
    global _journal
    _journal = path, os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    classes = {value for module in modules for value in vars(module).values() if isinstance(value, type)}
    for kind in classes:
        if kind not in replacements and issubclass(kind, BaseEstimator) and hasattr(kind, "fit"):
            for name in public_methods(kind):
                setattr(kind, name, intercepted(kind, name, partial(_time_call, kind)))


def _time_call(kind: type, model: Any, name: str, method: Any, args: Any, kwargs: Any) -> Any:
    if type(model) is not kind:  # a subclass reports for itself
        return method(*args, **kwargs)
    return timed(f"{kind.__name__}.{name}", "fastml has no such class.", method, *args, **kwargs)


def report(path: str) -> str:
    """A table of the journal's calls, the longest first."""
    counts: Counter[tuple[str, str | None]] = Counter()
    seconds: defaultdict[tuple[str, str | None], float] = defaultdict(float)
    with Path(path).open() as lines:
        for label, reason, duration in map(json.loads, lines):
            counts[label, reason] += 1
            seconds[label, reason] += duration
    width = max((len(label) for label, _ in counts), default=4)
    rows = [f"{'Call':{width}}  Ran in         Calls   Seconds  Why"]
    for key in sorted(counts, key=seconds.__getitem__, reverse=True):
        label, reason = key
        where = "fastml" if reason is None else "scikit-learn"
        why = " ".join((reason or "").split())
        rows.append(f"{label:{width}}  {where:12}  {counts[key]:6}  {seconds[key]:8.3f}  {why}".rstrip())
    return "\n".join([*rows, "A call's time includes the calls within it."])
