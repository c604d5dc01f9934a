"""Making the stand-in for an estimator's class, and deciding where each of its calls runs.

It is a subclass of scikit-learn's, so it has that class's parameters, defaults, tags and routing. A fit goes to a
fastml model, which then gives the answers and the fitted attributes. If that model raises ``UnsupportedError``, the
inherited fit runs instead, and so does all that follows it.
"""

from abc import ABCMeta
from collections.abc import Callable
from typing import Any

from sklearn.base import ClassifierMixin, MetaEstimatorMixin, RegressorMixin, clone
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline

from fastml._base.estimator import FORMAT
from fastml._base.rules import UnsupportedError
from fastml._base.search.protocol import SharesWork
from fastml.switch._methods import FITS, intercepted, public_methods
from fastml.switch._models import HOME, STAND_INS, StandIn, fitted_attribute, is_fitted_name
from fastml.switch._report import timed
from fastml.switch._sharing import GrowingStandIn, SharingStandIn
from fastml.switch._translation import as_read, check_call, check_features, check_targets, signature_of

_PASSING_DATA_ON = Pipeline, ColumnTransformer, MetaEstimatorMixin  # to steps that may want a Dask collection


class _StandInType(ABCMeta):
    """A model that scikit-learn made or opened by itself is an instance of the stand-in too."""

    def __subclasscheck__(cls, other: type) -> bool:
        theirs = vars(cls).get("_theirs")
        return type.__subclasscheck__(cls if theirs is None else theirs, other)

    def __instancecheck__(cls, instance: Any) -> bool:
        return cls.__subclasscheck__(type(instance))


def _read(args: Any, kwargs: Any) -> tuple[Any, Any]:
    return tuple(map(as_read, args)), kwargs and {name: as_read(value) for name, value in kwargs.items()}


def _as_fitted(value: Any) -> Any:
    """A neighbour search may be fitted on another."""
    return value._model if isinstance(value, StandIn) and value._model is not None else value


def _fit(self: StandIn, name: str, inherited: Callable[..., Any], args: Any, kwargs: Any, *, keeps: bool = True) -> Any:
    if self._is_falling_back:  # one inherited fit calls another
        return inherited(*args, **kwargs)
    label = f"{type(self).__name__}.{name}"
    continues = name == "partial_fit"
    args, kwargs = _read(args, kwargs)
    try:
        twin = self._twin(continues=continues)
        if not hasattr(twin, name):
            raise UnsupportedError(f"There is no method {name}.")
        method = getattr(self._ours, name)
        check_call(method, (twin, *args), kwargs)
        if not continues:  # a stream is told its classes
            given = dict(zip(signature_of(method).parameters, (twin, *args), strict=False)) | kwargs
            check_features(twin, given.get("X"))
            check_targets(twin, given.get("y"), given.get("sample_weight"))
        result = timed(label, None, getattr(twin, name), *map(_as_fitted, args), **kwargs)
    except UnsupportedError as refusal:
        if self._model is not None and (continues or vars(self).get("warm_start")):
            raise  # scikit-learn cannot go on from our state
        reason = str(refusal)
    else:
        self._hold(twin if keeps else None)
        return self if result is twin else result
    if self._model is not None:
        self._hold(None)
    self._is_falling_back = True
    try:
        return timed(label, reason, inherited, *args, **kwargs)
    finally:
        del self._is_falling_back


def _answer(self: StandIn, name: str, inherited: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    model = self._model
    if self._is_falling_back:
        return inherited(*args, **kwargs)
    label = f"{type(self).__name__}.{name}"
    if model is None:
        return timed(label, "It was fitted there.", inherited, *args, **kwargs)
    args, kwargs = _read(args, kwargs)
    result = timed(label, None, getattr(model, name), *args, **kwargs)
    return self if result is model else result


def _fit_apart(self: StandIn, name: str, inherited: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """For a method that fits a clone and reads its private state. The model itself stays as it is."""
    return _fit(clone(self), name, inherited, args, kwargs, keeps=False)


def _extend(self: Any, name: str, ours: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """For a class of ours that extends scikit-learn's. The two keep the same fitted attributes."""
    label = f"{self._theirs.__name__}.{name}"
    if not isinstance(self, _PASSING_DATA_ON):
        args, kwargs = _read(args, kwargs)
    try:
        return timed(label, None, ours, *args, **kwargs)
    except UnsupportedError as refusal:
        if not hasattr(self._theirs, name):
            raise
        reason = str(refusal)
    return timed(label, reason, getattr(self._theirs, name), self, *args, **kwargs)


def _fitted_property(theirs: type, name: str) -> property:
    inherited = getattr(theirs, name)

    def read(self: StandIn) -> Any:
        return inherited.fget(self) if self._model is None else fitted_attribute(self._model, name)

    return property(read, inherited.fset, inherited.fdel, inherited.__doc__)


class _OpensTheirs:
    """For a class of ours that extends scikit-learn's: pickle gives it their stored models too."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_format" not in state:  # their stamp of the release would pass for a setting that only they understand
            state = {name: value for name, value in state.items() if not (name[0] == "_" and "version" in name)}
        super().__setstate__({"_format": FORMAT} | state)  # type: ignore[misc]


def _base_for(ours: type) -> type:
    if not issubclass(ours, SharesWork):
        return StandIn
    return SharingStandIn if ours._fit_from is SharesWork._fit_from else GrowingStandIn


def _forwarding(theirs: type, ours: type) -> dict[str, Any]:
    """The methods and properties that go to the fastml model."""
    members = {}
    for name in public_methods(theirs):
        scores_predictions = getattr(theirs, name) in (ClassifierMixin.score, RegressorMixin.score)
        if name == "cost_complexity_pruning_path":
            members[name] = intercepted(theirs, name, _fit_apart)
        elif name in FITS or (hasattr(ours, name) and not scores_predictions):
            members[name] = intercepted(theirs, name, _fit if name in FITS else _answer)
    for name in filter(is_fitted_name, dir(theirs)):
        if isinstance(getattr(theirs, name, None), property):
            members[name] = _fitted_property(theirs, name)
    return members


def class_stand_in(theirs: type, ours: type) -> type:
    namespace: dict[str, Any] = {"__module__": HOME, "__doc__": theirs.__doc__, "_theirs": theirs, "_ours": ours}
    if issubclass(ours, theirs):
        stand_in = _StandInType(theirs.__name__, (_OpensTheirs, ours), namespace)
        for name in public_methods(ours):  # afterwards, or set_output would wrap them a second time
            setattr(stand_in, name, intercepted(ours, name, _extend))
    else:
        stand_in = _StandInType(theirs.__name__, (_base_for(ours), theirs), namespace | _forwarding(theirs, ours))
    STAND_INS[ours] = stand_in
    return stand_in
