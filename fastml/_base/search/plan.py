"""The candidates as paths through distinct steps, so that those with a prefix in common can share its fit."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from sklearn import clone, get_config
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import process_routing

from fastml._base.caching import cached_property
from fastml._base.estimator import Estimator
from fastml._base.search.origins import is_constant, is_unseeded, libraries, library, parts
from fastml._base.search.protocol import SharesWork, attempt

Settings = Mapping[str, Any]


def is_skipped(step: Any) -> bool:
    return step is None or (isinstance(step, str) and step == "passthrough")


def _shallow_copy(estimator: Any) -> Any:
    twin = object.__new__(type(estimator))
    vars(twin).update(vars(estimator))
    return twin


def _cloned(base: Any, settings: Settings) -> Any:
    return clone(base).set_params(**clone(settings, safe=False)) if settings else clone(base)


def _is_flat(estimator: Any) -> bool:
    """Whether a copy of its attributes is a clone, at a fiftieth of the cost."""
    return library(type(estimator)) in ("fastml", "sklearn") and all(map(is_constant, vars(estimator).values()))


def _shares_work(kind: type) -> bool:
    """A user's subclass may fit or answer in its own way, so it must take up the protocol itself."""
    return issubclass(kind, SharesWork) and (library(kind) == "fastml" or SharesWork in kind.__bases__)


def _is_sound(model: Any) -> bool:
    """Whether its parameters pass their rules. One that fails is fitted alone, and says why."""
    return not isinstance(model, Estimator) or attempt(model._check_parameters) is None


def _needs_seed(part: Any) -> bool:
    return hasattr(part, "fit") and is_unseeded(part)


def _may_overwrite(part: Any) -> bool:
    return not all(getattr(part, name, True) for name in ("copy", "copy_X", "copy_x"))


class Step:
    """One setting of a pipeline's step, or of an estimator that is fitted whole and has no name."""

    def __init__(self, name: str | None, base: Any, settings: Settings | None = None) -> None:
        self.name = name
        self.base = base
        self.settings = settings or {}
        self.prototype = prototype = _cloned(base, settings) if settings else base  # to look at, and never to fit
        self.is_skipped = is_skipped(prototype)
        self.is_flat = not self.is_skipped and _is_flat(prototype)
        self.libraries = {library(type(prototype))} if self.is_flat else libraries(prototype)
        self.is_ours = self.libraries <= {"fastml"}
        self.shares_work = _shares_work(type(prototype)) and _is_sound(prototype)
        self.takes_a_start = self.shares_work and type(prototype)._fit_from is not SharesWork._fit_from
        inner = [prototype] if self.is_flat else list(parts(prototype))
        self.needs_seed = self.is_ours and any(map(_needs_seed, inner))
        self.may_write = not self.is_ours or any(map(_may_overwrite, inner))

    @cached_property
    def is_pairwise(self) -> bool:
        return not self.is_skipped and bool(get_tags(self.prototype).input_tags.pairwise)

    def fresh(self) -> Any:
        return _shallow_copy(self.prototype) if self.is_flat else _cloned(self.base, self.settings)

    def unseeded(self, model: Any) -> list[Any]:
        """The estimators of ours, in a ``fresh`` model, that would draw from NumPy's global generator."""
        if not self.needs_seed:
            return []
        inner = [model] if self.is_flat else parts(model)
        return list(filter(_needs_seed, inner))

    def own(self, params: Settings) -> dict[str, Any]:
        """Its share of the arguments of a fit."""
        prefix = "" if self.name is None else f"{self.name}__"
        return {key.removeprefix(prefix): value for key, value in params.items() if key.startswith(prefix)}


class _Variants:
    """The distinct settings of one step."""

    def __init__(self, name: str | None, default: Any) -> None:
        self.name = name
        self.default = default
        self.known: dict[Hashable, Step] = {}
        self.bases: dict[int, tuple[Any, set[str]]] = {}

    def step(self, candidate: Settings) -> Step:
        if self.name is None:
            template, settings = self.default, dict(candidate)
        else:
            prefix = f"{self.name}__"
            template = candidate.get(self.name, self.default)
            settings = {key.removeprefix(prefix): value for key, value in candidate.items() if key.startswith(prefix)}
        key = _key(template), frozenset((name, _key(value)) for name, value in settings.items())
        if key not in self.known:
            self.known[key] = self._configured(template, settings)
        return self.known[key]

    def _configured(self, template: Any, settings: Settings) -> Step:
        if is_skipped(template) and not settings:
            return Step(self.name, template)
        if id(template) not in self.bases:
            base = clone(template)
            self.bases[id(template)] = base, set(base.get_params(deep=False) if _is_flat(base) else ())
        base, plain_names = self.bases[id(template)]
        if settings and settings.keys() <= plain_names and all(map(is_constant, settings.values())):
            model = _shallow_copy(base)
            vars(model).update(settings)
            return Step(self.name, model)
        return Step(self.name, base, settings)


def _key(value: Any) -> object:
    """Equal only for values that mean the same: 1 is a count where 1.0 is a share."""
    if isinstance(value, tuple):
        return type(value), *map(_key, value)
    return (type(value), value) if is_constant(value) else id(value)


class Plan:
    """``paths[i]`` has the steps of candidate i, and ``fit_params`` are named as ``Step.own`` reads them."""

    def __init__(self, estimator: Any, candidates: Sequence[Settings], fit_params: Settings) -> None:
        opened = _opened_params(estimator, candidates, fit_params) if _can_open(estimator, candidates) else None
        self.fit_params = dict(fit_params) if opened is None else opened
        self.pipeline = None if opened is None else _shallow_copy(estimator)
        steps = [(None, estimator)] if opened is None else estimator.steps
        variants = [_Variants(name, step) for name, step in steps]
        self.paths = [tuple(each.step(candidate) for each in variants) for candidate in candidates]

    def steps(self) -> set[Step]:
        return {step for path in self.paths for step in path}

    def assembled(self, fitted: Sequence[Any]) -> Any:
        """The whole estimator, from its fitted steps."""
        if self.pipeline is None:
            return fitted[0]
        whole = _shallow_copy(self.pipeline)
        whole.steps = [(name, step) for (name, _), step in zip(self.pipeline.steps, fitted, strict=True)]
        vars(whole).pop("_named_columns", None)
        return whole


def _can_open(estimator: Any, candidates: Sequence[Settings]) -> bool:
    """Whether it is a sound pipeline that only runs its steps in turn. Any other fits itself, or says what is wrong."""
    if not (type(estimator) is Pipeline or (isinstance(estimator, Pipeline) and library(type(estimator)) == "fastml")):
        return False
    options = [value for name, value in vars(estimator).items() if name not in ("steps", "_named_columns")]
    steps = estimator.steps
    if any(options) or not isinstance(steps, list | tuple) or not steps:
        return False
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 and isinstance(pair[0], str) for pair in steps):
        return False
    names = {name for name, _ in steps if "__" not in name} - vars(estimator).keys()
    if len(names) < len(steps) or any(key.partition("__")[0] not in names for each in candidates for key in each):
        return False
    for name, default in steps:
        choices = {id(step): step for step in (each.get(name, default) for each in candidates)}
        if not all(_can_be_step(step, is_last=name == steps[-1][0]) for step in choices.values()):
            return False
    return True


def _can_be_step(step: Any, *, is_last: bool) -> bool:
    if is_skipped(step):
        return not is_last
    methods = ["get_params", "fit"] if is_last else ["get_params", "fit", "transform"]
    return not isinstance(step, type) and all(hasattr(step, method) for method in methods)


def _opened_params(pipeline: Any, candidates: Sequence[Settings], params: Settings) -> dict[str, Any] | None:
    """The arguments of the fit as ``step__name``; None if only the pipeline itself can share them out."""
    names = [name for name, _ in pipeline.steps]
    if not (params and get_config()["enable_metadata_routing"]):
        return dict(params) if all("__" in key and key.partition("__")[0] in names for key in params) else None
    changes_steps = any(key in names or not is_constant(value) for each in candidates for key, value in each.items())
    if changes_steps:
        return None
    routed = process_routing(pipeline, "fit", **params)
    opened: dict[str, Any] = {}
    for name in names:
        methods = routed.get(name, {})
        if methods.get("transform"):
            return None
        given = methods.get("fit") or methods.get("fit_transform") or {}
        opened |= {f"{name}__{key}": value for key, value in given.items()}
    return opened
