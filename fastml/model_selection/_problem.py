"""What every tool here does first: check the arguments, share out the metadata, and split the rows."""

from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any

from sklearn import get_config
from sklearn.base import is_classifier
from sklearn.model_selection import check_cv
from sklearn.utils import check_random_state, indexable
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from fastml._base import rules
from fastml._base.input.columns import VECTORS, take_columns
from fastml._base.input.lazy import is_dask, refuse_dask
from fastml._base.input.sparsity import check_sparse_indices
from fastml._base.search.engine import Evaluation, Running, evaluate, label_codes
from fastml._base.search.origins import library
from fastml._base.search.plan import Settings
from fastml._base.search.scoring import Scorer, is_multimetric, named_scorings
from fastml._typing import Data

ONE_SCORING = rules.NONE | rules.instance("a scorer's name", str) | rules.CALLABLE
RULES = {
    "estimator": rules.Rule("an object with a fit method", lambda value: hasattr(value, "fit")),
    "scoring": ONE_SCORING | rules.Rule("a list or dict of those", is_multimetric),
    "n_jobs": rules.NONE | rules.Rule("an integer other than 0", lambda n: isinstance(n, Integral) and n != 0),
    "verbose": rules.VERBOSE,
    "pre_dispatch": rules.NONE | rules.integer(1) | rules.instance("an expression such as '2*n_jobs'", str),
    "error_score": rules.one_of("raise") | rules.instance("a number", Real),
    "return_train_score": rules.FLAG,
}
_FUNCTION_RULES = RULES | {"params": rules.NONE | rules.instance("a dict", Mapping)}


def check_arguments(**arguments: Any) -> None:
    """Those that have no rule are flags."""
    for name, value in arguments.items():
        _FUNCTION_RULES.get(name, rules.FLAG).check(name, value)


def is_routing() -> bool:
    return bool(get_config()["enable_metadata_routing"])


def _called_by_fit(method: str) -> MethodMapping:
    return MethodMapping().add(caller="fit", callee=method)


class Problem:
    """The data, its folds, and the metadata for the fits and for each scorer.

    ``scorings`` are by name, as ``named_scorings`` gives them. ``owner`` is who takes the metadata, for errors.
    """

    def __init__(
        self, owner: str, estimator: Any, X: Data, y: Data, groups: Data, cv: Any, scorings: Any, params: Any
    ) -> None:
        if groups is not None and is_routing():
            raise ValueError("With metadata routing enabled, `groups` can only be passed in `params`.")
        self.estimator = estimator
        self.scorings = scorings
        given = dict(params or {}) | ({} if groups is None else {"groups": groups})
        self._read(X, y, given)
        self.codes = label_codes(self.y) if is_classifier(estimator) else None
        self.splitter = check_cv(cv, self.y if self.codes is None else self.codes, classifier=is_classifier(estimator))
        self.score_params: dict[str | None, Settings] = {}
        if is_routing():
            split_params = self._route(owner, given)
        else:
            split_params = {"groups": None if groups is None else given.pop("groups")}
            self.fit_params = given
        takes_codes = self.codes is not None and library(type(self.splitter)) == "sklearn"
        self.folds = list(self.splitter.split(self.X, self.codes if takes_codes else self.y, **split_params))

    def _read(self, X: Data, y: Data, params: dict[str, Any]) -> None:
        """Any of the vectors may be the name of a column, which then takes its place in ``params``."""
        for name, values in {"X": X, "y": y}.items():
            if is_dask(values) and hasattr(type(values), "divisions"):  # a frame, whose rows have no places
                refuse_dask(values, name)
        vectors = {key: value for key, value in params.items() if key.rpartition("__")[2] in (*VECTORS, "groups")}
        X, columns = take_columns(X, y=y, **vectors)
        self.named_columns = [name for name in (y, *vectors.values()) if isinstance(name, str)]
        self.X, self.y = indexable(check_sparse_indices(X), check_sparse_indices(columns.pop("y")))
        params.update(columns)

    def _route(self, owner: str, params: Settings) -> dict[str, Any]:
        """It gives the splitter's share."""
        router = MetadataRouter(owner=owner)
        router.add(estimator=self.estimator, method_mapping=_called_by_fit("fit"))
        router.add(splitter=self.splitter, method_mapping=_called_by_fit("split"))
        labels = {name: f"scorer_{name}" for name in self.scorings}
        for name, label in labels.items():
            scorer = Scorer(self.estimator, self.scorings[name], {}).call
            router.add(**{label: scorer}, method_mapping=_called_by_fit("score"))
        routed = process_routing(router, "fit", **params)
        self.fit_params = dict(routed["estimator"]["fit"])
        self.score_params = {name: dict(routed[label]["score"]) for name, label in labels.items()}
        return dict(routed["splitter"]["split"])

    def evaluate(self, candidates: Sequence[Settings], running: Running, **options: Any) -> Evaluation:
        return evaluate(
            self.estimator,
            candidates,
            self.X,
            self.y,
            self.folds,
            self.scorings.get(None, self.scorings),
            fit_params=self.fit_params,
            params_by_scorer=self.score_params,
            codes=self.codes,
            random=check_random_state(None),
            running=running,
            **options,
        )


def scored_problem(
    owner: str, estimator: Any, X: Data, y: Data, groups: Data, cv: Any, scoring: Any, params: Any
) -> Problem:
    return Problem(owner, estimator, X, y, groups, cv, named_scorings(estimator, scoring), params)
