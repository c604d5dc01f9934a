"""Scorers, and the answers of fitted models, each of which is computed once for all of them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from inspect import signature
from itertools import islice
from typing import Any

from sklearn import get_config
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, check_scoring, make_scorer
from sklearn.utils import get_tags

from fastml._base.models.scoring import Classifier, Regressor
from fastml._base.search.metrics import METRICS, Answer, Metric, accuracy, r2
from fastml._base.search.protocol import attempt
from fastml._base.search.rows import private_copy
from fastml._typing import Data

METHODS = ("predict", "predict_proba", "predict_log_proba", "decision_function")
_MADE_SCORER = type(make_scorer(accuracy_score))  # which asks a model for one answer, and for nothing else
_DEFAULT_METRICS: dict[Any, Metric] = {
    ClassifierMixin.score: accuracy,
    Classifier.score: accuracy,
    RegressorMixin.score: r2,
    Regressor.score: r2,
}


def is_multimetric(scoring: Any) -> bool:
    return isinstance(scoring, list | tuple | set | dict)


def offset_key(fit_params: Mapping[str, Any]) -> str | None:
    """Which argument of the fit is an offset. A model that was fitted with one must answer with one."""
    keys = [key for key, value in fit_params.items() if key.rpartition("__")[2] == "offset" and value is not None]
    return keys[-1] if keys else None


def named_scorings(estimator: Any, scoring: Any) -> dict[str | None, Any]:
    """By their names in the results. A lone one has none."""
    if not is_multimetric(scoring):
        return {None: scoring}
    check_scoring(estimator, scoring)
    return dict(scoring.items()) if isinstance(scoring, dict) else {name: name for name in scoring}


class Scorer:
    """One scoring, with its metadata for all the rows."""

    def __init__(self, estimator: Any, scoring: Any, params: Mapping[str, Any]) -> None:
        self.scoring = scoring
        self.params = params
        self.is_named = isinstance(scoring, str)
        self._is_common = self.is_named and scoring in METRICS
        self.call = check_scoring(estimator, scoring)
        if scoring is None:
            self.needs_whole = bool(params) and get_config()["enable_metadata_routing"]  # the pipeline routes them
        else:
            self.needs_whole = type(self.call) is not _MADE_SCORER or not params.keys() <= {"sample_weight"}

    def metric(self, model: Any) -> Metric | None:
        """Our own way to this score, if there is one."""
        if self.needs_whole or not self.params.keys() <= {"sample_weight"}:
            return None
        if self.scoring is None:
            return _DEFAULT_METRICS.get(getattr(type(model), "score", None))
        return METRICS[self.scoring] if self._is_common else None

    def takes_weights(self, estimator: Any) -> bool:
        if self._is_common:
            return True
        if type(self.call) is _MADE_SCORER:
            return "sample_weight" in self.call.get_metadata_routing().score.requests
        return "sample_weight" in signature(estimator.score if self.scoring is None else self.call).parameters


class Answers:
    """What some models answer for the same rows. They must be asked in their order."""

    def __init__(self, models: Sequence[Any], X: Data | Exception, *, together: bool, copies: bool) -> None:
        self.models = models
        self.X = X
        self.together = together
        self.copies = copies
        self.streams: dict[str, Iterator[Any]] = {}
        self.latest: dict[str, tuple[int, Any]] = {}

    def rows(self) -> Data:
        if isinstance(self.X, Exception):  # from a transformer
            raise self.X
        return private_copy(self.X) if self.copies else self.X

    def of(self, place: int, method: str) -> Any:
        last, answer = self.latest.get(method, (-1, None))
        if last != place:
            answer = self._next_together(method, place - last - 1) if self.together else None
            if answer is None:
                answer = attempt(getattr(self.models[place], method), self.rows())
            self.latest[method] = place, answer
        if isinstance(answer, Exception):
            raise answer
        return answer

    def _next_together(self, method: str, skipped: int) -> Any:
        """None if the family cannot give it."""
        if method not in self.streams:
            self.streams[method] = self._stream(method)
        try:
            return next(islice(self.streams[method], skipped, None), None)
        except Exception:
            return None  # each model is asked alone, and gives its own error

    def _stream(self, method: str) -> Iterator[Any]:
        if all(hasattr(model, method) for model in self.models):
            yield from type(self.models[0])._answer_together(self.models, method, self.rows())


class FirstRows(Answers):
    """One model's share of what several answer for rows that start with X."""

    def __init__(self, shared: Answers, place: int, X: Data) -> None:
        super().__init__([shared.models[place]], X, together=True, copies=False)
        self.shared = shared
        self.place = place

    def _stream(self, method: str) -> Iterator[Any]:
        yield self.shared.of(self.place, method)[: len(self.rows())]


class Answering:
    """Stands in for a model before a scorer of scikit-learn's, and gives the answers that are known already."""

    def __init__(self, model: Any, answer: Answer) -> None:
        self._model = model
        self._answer = answer

    def __sklearn_tags__(self) -> Any:
        return get_tags(self._model)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._model, name)
        if name not in METHODS:
            return found
        method: Callable[..., Any] = partial(self._known, name)
        method.__name__ = name
        return method

    def _known(self, method: str, X: Data) -> Any:
        return self._answer(method)
