"""The stand-in for an estimator's class.

It is a subclass of scikit-learn's, so it has that class's parameters, defaults, tags and routing. A fit goes to a
fastml model, which then gives the answers and the fitted attributes. If that model raises ``UnsupportedError``, the
inherited fit runs instead, and so does all that follows it.
"""

from abc import ABCMeta
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from typing import Any, ClassVar, Self

from sklearn.base import ClassifierMixin, RegressorMixin

from fastml._base.estimator import FORMAT, Estimator
from fastml._base.rules import UnsupportedError
from fastml._base.search.protocol import SharesWork
from fastml._typing import Array, Data
from fastml.switch._methods import FITS, intercepted, public_methods
from fastml.switch._report import timed
from fastml.switch._translation import SAME_PROBLEM, check_call, settings_for, signature_of

HOME = "fastml.switch"
STAND_INS: dict[type, Any] = {}  # by fastml's class


def _is_fitted_name(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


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
            return _presented(getattr(self._model, name))
        return object.__getattribute__(self, name)  # which raises the usual error

    def __setattr__(self, name: str, value: Any) -> None:
        """The model is replaced, not changed, since a shallow copy of the stand-in holds it too."""
        is_shared = self._model is not None and (_is_fitted_name(name) or name in signature_of(self._ours).parameters)
        if is_shared:
            vars(self)["_model"] = copy(self._model)
            setattr(self._model, name, value)
        if not (is_shared and _is_fitted_name(name)) or name in vars(self):
            super().__setattr__(name, value)

    def __dir__(self) -> Iterable[str]:
        return {*super().__dir__(), *(filter(_is_fitted_name, dir(self._model)))}

    def _twin(self, *, continues: bool = False) -> Any:
        """The fastml model to fit, whose parameters have passed their rules."""
        if "_theirs" not in vars(type(self)):
            raise UnsupportedError("It is a subclass, which may rely on scikit-learn's private state.")
        if any("callback" in name for name in vars(self)):
            raise UnsupportedError("It has callbacks.")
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


def _fit(self: StandIn, name: str, inherited: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    if self._is_falling_back:  # one inherited fit calls another
        return inherited(*args, **kwargs)
    label = f"{type(self).__name__}.{name}"
    continues = name == "partial_fit"
    try:
        twin = self._twin(continues=continues)
        if not hasattr(twin, name):
            raise UnsupportedError(f"There is no method {name}.")
        check_call(getattr(self._ours, name), (twin, *args), kwargs)
        result = timed(label, None, getattr(twin, name), *map(_as_fitted, args), **kwargs)
    except UnsupportedError as refusal:
        if self._model is not None and (continues or vars(self).get("warm_start")):
            raise  # scikit-learn cannot go on from our state
        reason = str(refusal)
    else:
        self._hold(twin)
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
    result = timed(label, None, getattr(model, name), *args, **kwargs)
    return self if result is model else result


def _fitted_property(theirs: type, name: str) -> property:
    inherited = getattr(theirs, name)

    def read(self: StandIn) -> Any:
        return inherited.fget(self) if self._model is None else _presented(getattr(self._model, name))

    return property(read, inherited.fset, inherited.fdel, inherited.__doc__)


def _as_ours(value: Any) -> Any:
    """A parameter that is itself a stand-in, such as a booster's tree, becomes a fastml model."""
    return value._twin() if isinstance(value, StandIn) else value


def _as_fitted(value: Any) -> Any:
    """A neighbour search may be fitted on another."""
    return value._model if isinstance(value, StandIn) and value._model is not None else value


def _presented(value: Any) -> Any:
    """A model within a model, such as a forest's tree, gets a stand-in too."""
    if isinstance(value, Sequence) and len(value) and isinstance(value[0], Estimator):
        return list(map(_presented, value))
    kind = STAND_INS.get(type(value))
    if kind is None or not issubclass(kind, StandIn):
        return value
    names = signature_of(kind._theirs).parameters.keys() & vars(value).keys()
    stand_in = kind(**{name: getattr(value, name) for name in names})
    return stand_in._hold(value) if hasattr(value, "n_features_in_") else stand_in


class _SharingStandIn(StandIn, SharesWork):
    """In a search the fastml models share their work. After an ``UnsupportedError``, the search fits each alone."""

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
        check_call(cls._ours.fit, (), params)
        return cls._fit_twins(models, cls._ours._fit_together, X, y, **params)

    @classmethod
    def _answer_together(cls, models: Sequence[Self], method: str, X: Data) -> Iterable[Array | Exception]:
        if any(model._model is None for model in models):
            return super()._answer_together(models, method, X)
        answers: Iterable[Array | Exception] = cls._ours._answer_together([one._model for one in models], method, X)
        return answers

    @classmethod
    def _share_folds(cls, models: Sequence[Self], X: Data, y: Data, trains: Sequence[Array], **params: Any) -> Any:
        check_call(cls._ours.fit, (), params)
        fit = cls._ours._share_folds([model._twin() for model in models], X, y, trains, **params)
        return fit and (lambda fresh, fold: cls._fit_twins(fresh, fit, fold))


class _OpensTheirs:
    """For a class of ours that extends scikit-learn's: pickle gives it their stored models too."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = {name: value for name, value in state.items() if "version" not in name}
        super().__setstate__({"_format": FORMAT} | state)  # type: ignore[misc]


def class_stand_in(theirs: type, ours: type) -> type:
    namespace: dict[str, Any] = {"__module__": HOME, "__doc__": theirs.__doc__, "_theirs": theirs, "_ours": ours}
    bases: tuple[type, ...]
    if issubclass(ours, theirs):  # it already leaves to its parent whatever it does not do itself
        bases = _OpensTheirs, ours
    else:
        bases = _SharingStandIn if issubclass(ours, SharesWork) else StandIn, theirs
        for name in public_methods(theirs):
            scores_predictions = getattr(theirs, name) in (ClassifierMixin.score, RegressorMixin.score)
            if name in FITS or (hasattr(ours, name) and not scores_predictions):
                namespace[name] = intercepted(theirs, name, _fit if name in FITS else _answer)
        for name in filter(_is_fitted_name, dir(theirs)):
            if isinstance(getattr(theirs, name, None), property):
                namespace[name] = _fitted_property(theirs, name)
    STAND_INS[ours] = stand_in = _StandInType(theirs.__name__, bases, namespace)
    return stand_in
