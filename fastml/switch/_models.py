"""The stand-in for an estimator's class.

It is a subclass of scikit-learn's, so it has that class's parameters, defaults, tags and routing. A fit goes to a
fastml model, which then gives the answers and the fitted attributes. If that model raises ``UnsupportedError``, the
inherited fit runs instead, and so does all that follows it.
"""

import sys
from abc import ABCMeta
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from typing import Any, ClassVar, Self
from weakref import WeakKeyDictionary

import sklearn
from sklearn.base import ClassifierMixin, MetaEstimatorMixin, RegressorMixin, clone
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline

from fastml._base.estimator import FORMAT, Estimator
from fastml._base.input.lazy import is_dask
from fastml._base.models.trees import TreeModel
from fastml._base.rules import UnsupportedError
from fastml._base.search.protocol import SharesWork
from fastml._typing import Array, Data
from fastml.switch._methods import FITS, intercepted, public_methods
from fastml.switch._report import timed
from fastml.switch._translation import (
    SAME_PROBLEM,
    as_read,
    check_call,
    check_features,
    check_targets,
    settings_for,
    signature_of,
)

HOME = "fastml.switch"
STAND_INS: dict[type, Any] = {}  # by fastml's class
_PASSING_DATA_ON = Pipeline, ColumnTransformer, MetaEstimatorMixin  # to steps that may want a Dask collection
# An ensemble's members are made once, since a script's loop may ask for the list at each turn.
_MEMBERS: WeakKeyDictionary[Any, dict[str, list[Any]]] = WeakKeyDictionary()


def _is_fitted_name(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def _may_be_explained() -> bool:
    """Whether a script that runs under the switch, and so knows nothing of ``to_shap``, has imported shap."""
    return "shap" in sys.modules and issubclass(sklearn.tree.DecisionTreeRegressor, StandIn)


class _StandInType(ABCMeta):
    """A model that scikit-learn made or opened by itself is an instance of the stand-in too."""

    def __subclasscheck__(cls, other: type) -> bool:
        theirs = vars(cls).get("_theirs")
        return type.__subclasscheck__(cls if theirs is None else theirs, other)

    def __instancecheck__(cls, instance: Any) -> bool:
        return cls.__subclasscheck__(type(instance))


class StandIn:
    _ours: ClassVar[Any]
    _theirs: ClassVar[type]
    _model: Any = None  # the fitted fastml model
    _is_falling_back = False

    def __getattr__(self, name: str) -> Any:
        if self._model is not None and _is_fitted_name(name):
            return _attribute(self._model, name)
        return object.__getattribute__(self, name)  # which raises the usual error

    def __setattr__(self, name: str, value: Any) -> None:
        """The model is replaced, not changed, since a shallow copy of the stand-in holds it too."""
        is_shared = self._model is not None and (_is_fitted_name(name) or name in signature_of(self._ours).parameters)
        if is_shared:
            vars(self)["_model"] = copy(self._model)
            setattr(self._model, name, value)
        if not (is_shared and _is_fitted_name(name)) or name in vars(self):
            super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        if self._model is not None and _is_fitted_name(name) and name not in vars(self):
            vars(self)["_model"] = copy(self._model)
            delattr(self._model, name)
        else:
            super().__delattr__(name)

    def __dir__(self) -> Iterable[str]:
        return {*super().__dir__(), *(filter(_is_fitted_name, dir(self._model)))}

    def _twin(self, *, continues: bool = False) -> Any:
        """The fastml model to fit, whose parameters have passed their rules."""
        if "_theirs" not in vars(type(self)):
            raise UnsupportedError("It is a subclass, which may rely on scikit-learn's private state.")
        # scikit-learn's pipelines and searches lend each model a context for callbacks, even when there are none.
        if any("callback" in name and isinstance(value, list) and value for name, value in vars(self).items()):
            raise UnsupportedError("It has callbacks.")
        if issubclass(self._ours, TreeModel) and _may_be_explained():
            raise UnsupportedError("shap is imported, and it reads the private state of trees.")
        settings = settings_for(self._ours, self._theirs, vars(self))
        twin = self._ours(**{name: _as_ours(value) for name, value in settings.items()})
        vars(twin).update(SAME_PROBLEM.get(self._ours.__name__, {}))
        twin._check_parameters()
        if continues or vars(self).get("warm_start"):
            if self._model is not None:
                twin.__dict__ = vars(self._model) | vars(twin)
            elif any(map(_is_fitted_name, vars(self))):
                raise UnsupportedError("It goes on from a fit of scikit-learn's.")
        return twin

    def _hold(self, model: Any) -> Self:
        """Take a fitted fastml model, or None, in place of any earlier fit."""
        for name in list(filter(_is_fitted_name, vars(self))):
            del vars(self)[name]
        vars(self)["_model"] = model
        if model is not None:  # check_is_fitted looks among the instance's own attributes
            vars(self)["n_features_in_"] = model.n_features_in_
        return self


def _read(args: Any, kwargs: Any) -> tuple[Any, Any]:
    return tuple(map(as_read, args)), kwargs and {name: as_read(value) for name, value in kwargs.items()}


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
        return inherited.fget(self) if self._model is None else _attribute(self._model, name)

    return property(read, inherited.fset, inherited.fdel, inherited.__doc__)


def _as_ours(value: Any) -> Any:
    """A parameter that is itself a stand-in, such as a booster's tree, becomes a fastml model."""
    return value._twin() if isinstance(value, StandIn) else value


def _as_fitted(value: Any) -> Any:
    """A neighbour search may be fitted on another."""
    return value._model if isinstance(value, StandIn) and value._model is not None else value


def _attribute(model: Any, name: str) -> Any:
    if name in _MEMBERS.get(model, ()):
        return _MEMBERS[model][name]
    value = getattr(model, name)
    if isinstance(value, Sequence) and len(value) and isinstance(value[0], Estimator):
        return _MEMBERS.setdefault(model, {}).setdefault(name, list(map(_presented, value)))
    return _presented(value)


def _presented(value: Any) -> Any:
    """A model within a model, such as a forest's tree, gets a stand-in too."""
    kind = STAND_INS.get(type(value))
    if kind is None or not issubclass(kind, StandIn):
        return value
    names = signature_of(kind._theirs).parameters.keys() & vars(value).keys()
    stand_in = kind(**{name: getattr(value, name) for name in names})
    return stand_in._hold(value) if hasattr(value, "n_features_in_") else stand_in


class _SharingStandIn(StandIn, SharesWork):
    """In a search the fastml models share their work. After an ``UnsupportedError``, the search fits each alone."""

    @classmethod
    def _check_fit(cls, models: Sequence[Self], X: Data, y: Data, params: dict[str, Any]) -> None:
        check_call(cls._ours.fit, (), params)
        if is_dask(X):
            raise UnsupportedError("Each fit gathers its own rows.")
        for model in models:
            check_features(model, X)
            check_targets(model, y, params.get("sample_weight"))

    @classmethod
    def _fit_twins(cls, models: Sequence[Self], fit: Callable[..., Any], *args: Any, **params: Any) -> list[Any]:
        twins = [model._twin() for model in models]
        results = timed(f"{cls.__name__}.fit", None, fit, twins, *args, **params)
        if refusals := [result for result in results if isinstance(result, UnsupportedError)]:
            raise refusals[0]
        pairs = zip(models, results, strict=True)
        return [result if isinstance(result, Exception) else model._hold(result) for model, result in pairs]

    @classmethod
    def _fit_together(cls, models: Sequence[Self], X: Data, y: Data, **params: Any) -> list[Any]:
        cls._check_fit(models, X, y, params)
        return cls._fit_twins(models, cls._ours._fit_together, X, y, **params)

    @classmethod
    def _answer_together(cls, models: Sequence[Self], method: str, X: Data) -> Iterable[Array | Exception]:
        if any(model._model is None for model in models):
            return super()._answer_together(models, method, X)
        answers: Iterable[Array | Exception] = cls._ours._answer_together([one._model for one in models], method, X)
        return answers

    @classmethod
    def _share_folds(cls, models: Sequence[Self], X: Data, y: Data, trains: Sequence[Array], **params: Any) -> Any:
        cls._check_fit(models, X, y, params)
        fit = cls._ours._share_folds([model._twin() for model in models], X, y, trains, **params)
        return fit and (lambda fresh, fold: cls._fit_twins(fresh, fit, fold))


class _GrowingStandIn(_SharingStandIn):
    """Along a learning curve, each fastml model goes on from the one before."""

    def _fit_from(self, earlier: Self, X: Data, y: Data, **params: Any) -> Self:
        if earlier._model is None:
            return super()._fit_from(earlier, X, y, **params)
        self._check_fit([self], X, y, params)
        fit = self._twin()._fit_from
        return self._hold(timed(f"{type(self).__name__}.fit", None, fit, earlier._model, X, y, **params))

    def _fits_further(self, X: Data) -> bool:
        try:
            return bool(self._twin()._fits_further(X))
        except UnsupportedError:
            return False

    def _fit_further(self, progress: Any, X: Array, y: Data, scale: Array | None, **params: Any) -> Any:
        self._check_fit([self], X, y, params)
        twin = self._twin()
        progress = timed(f"{type(self).__name__}.fit", None, twin._fit_further, progress, X, y, scale, **params)
        if progress is not None:
            self._hold(twin)
        return progress


class _OpensTheirs:
    """For a class of ours that extends scikit-learn's: pickle gives it their stored models too."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_format" not in state:  # their stamp of the release would pass for a setting that only they understand
            state = {name: value for name, value in state.items() if not (name[0] == "_" and "version" in name)}
        super().__setstate__({"_format": FORMAT} | state)  # type: ignore[misc]


def _base_for(ours: type) -> type:
    if not issubclass(ours, SharesWork):
        return StandIn
    return _SharingStandIn if ours._fit_from is SharesWork._fit_from else _GrowingStandIn


def _forwarding(theirs: type, ours: type) -> dict[str, Any]:
    """The methods and properties that go to the fastml model."""
    members = {}
    for name in public_methods(theirs):
        scores_predictions = getattr(theirs, name) in (ClassifierMixin.score, RegressorMixin.score)
        if name == "cost_complexity_pruning_path":
            members[name] = intercepted(theirs, name, _fit_apart)
        elif name in FITS or (hasattr(ours, name) and not scores_predictions):
            members[name] = intercepted(theirs, name, _fit if name in FITS else _answer)
    for name in filter(_is_fitted_name, dir(theirs)):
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
