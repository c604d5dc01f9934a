"""Turning the switch on, in this process and in joblib's workers."""

import copyreg
from importlib import import_module
from types import ModuleType
from typing import Any

import joblib
from joblib.parallel import LokyBackend

from fastml.switch import _report
from fastml.switch._names import public_modules, replacements


class _SwitchedModule(ModuleType):
    """Whoever asks it for a name gets the stand-in. Its own code reads its globals, which stay as they were."""

    def __getattribute__(self, name: str) -> Any:
        value = super().__getattribute__(name)
        return replacements().get(value, value) if getattr(value, "__name__", None) == name else value


class _SwitchedWorkers(LokyBackend):
    def configure(self, *args: Any, **options: Any) -> Any:
        if "initializer" not in options | getattr(self, "backend_kwargs", {}):
            options |= {"initializer": _start_worker, "initargs": (_report.journal_path(),)}
        return super().configure(*args, **options)


def _start_worker(journal: str | None) -> None:
    if journal is not None:
        _report.keep_journal(journal, public_modules(), replacements())
    accelerate()


def accelerate() -> None:
    """Make scikit-learn's public names resolve to fastml's, from now on and in joblib's workers too.

    Call it before importing from scikit-learn: a name that is already imported stays scikit-learn's. Whatever fastml
    does not support runs in scikit-learn. ``python -m fastml script.py`` and ``%load_ext fastml`` call this.

    Examples
    --------
    >>> import fastml
    >>> fastml.accelerate()  # doctest: +SKIP
    >>> from sklearn.svm import SVC
    >>> SVC().fit([[0], [1]], ["low", "high"]).predict([[2]]).tolist()
    ['high']
    """
    originals = replacements()
    for module in public_modules():
        module.__class__ = _SwitchedModule
    for original in originals:
        if isinstance(original, type) and isinstance(import_module(original.__module__), _SwitchedModule):
            copyreg.pickle(original, _reduce_unswitched)
    joblib.register_parallel_backend("loky", _SwitchedWorkers)


def _reduce_unswitched(model: Any) -> tuple[Any, ...]:
    """pickle stores a class by its path, and refuses one whose path now leads to a stand-in."""
    return unswitched_instance, (type(model).__module__, type(model).__name__), model.__getstate__()


def unswitched_instance(module: str, name: str) -> Any:
    """A blank instance of scikit-learn's own class. pickle calls this for a model that was made before the switch.

    Parameters
    ----------
    module, name : str

    Returns
    -------
    estimator

    Examples
    --------
    >>> from fastml.switch import unswitched_instance
    >>> type(unswitched_instance("sklearn.naive_bayes", "GaussianNB"))
    <class 'sklearn.naive_bayes.GaussianNB'>
    """
    return object.__new__(vars(import_module(module))[name])
