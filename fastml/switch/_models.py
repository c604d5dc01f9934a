"""A stand-in for an estimator: its parameters are scikit-learn's, and its fitted attributes a fastml model's."""

import sys
from collections.abc import Iterable, Sequence
from copy import copy
from typing import Any, ClassVar, Self
from weakref import WeakKeyDictionary

import sklearn

from fastml._base.estimator import Estimator
from fastml._base.models.trees import TreeModel
from fastml._base.rules import UnsupportedError
from fastml.switch._translation import SAME_PROBLEM, settings_for, signature_of

HOME = "fastml.switch"
STAND_INS: dict[type, Any] = {}  # by fastml's class
# An ensemble's members are made once, since a script's loop may ask for the list at each turn.
_MEMBERS: WeakKeyDictionary[Any, dict[str, list[Any]]] = WeakKeyDictionary()


def is_fitted_name(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def _may_be_explained() -> bool:
    """Whether a script that runs under the switch, and so knows nothing of ``to_shap``, has imported shap."""
    return "shap" in sys.modules and issubclass(sklearn.tree.DecisionTreeRegressor, StandIn)


class StandIn:
    _ours: ClassVar[Any]
    _theirs: ClassVar[type]
    _model: Any = None  # the fitted fastml model
    _is_falling_back = False

    def __getattr__(self, name: str) -> Any:
        if self._model is not None and is_fitted_name(name):
            return fitted_attribute(self._model, name)
        return object.__getattribute__(self, name)  # which raises the usual error

    def __setattr__(self, name: str, value: Any) -> None:
        """The model is replaced, not changed, since a shallow copy of the stand-in holds it too."""
        is_shared = self._model is not None and (is_fitted_name(name) or name in signature_of(self._ours).parameters)
        if is_shared:
            vars(self)["_model"] = copy(self._model)
            setattr(self._model, name, value)
        if not (is_shared and is_fitted_name(name)) or name in vars(self):
            super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        if self._model is not None and is_fitted_name(name) and name not in vars(self):
            vars(self)["_model"] = copy(self._model)
            delattr(self._model, name)
        else:
            super().__delattr__(name)

    def __dir__(self) -> Iterable[str]:
        return {*super().__dir__(), *(filter(is_fitted_name, dir(self._model)))}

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
            elif any(map(is_fitted_name, vars(self))):
                raise UnsupportedError("It goes on from a fit of scikit-learn's.")
        return twin

    def _hold(self, model: Any) -> Self:
        """Take a fitted fastml model, or None, in place of any earlier fit."""
        for name in list(filter(is_fitted_name, vars(self))):
            del vars(self)[name]
        vars(self)["_model"] = model
        if model is not None:  # check_is_fitted looks among the instance's own attributes
            vars(self)["n_features_in_"] = model.n_features_in_
        return self


def _as_ours(value: Any) -> Any:
    """A parameter that is itself a stand-in, such as a booster's tree, becomes a fastml model."""
    return value._twin() if isinstance(value, StandIn) else value


def fitted_attribute(model: Any, name: str) -> Any:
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
