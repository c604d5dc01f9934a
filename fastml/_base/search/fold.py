"""One fold's work: its rows are taken once, each distinct prefix is fitted once, and the models share the rest."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from numbers import Number
from time import perf_counter
from traceback import format_exception
from typing import Any, NamedTuple, TypeVar
from zlib import crc32

import numpy as np

from fastml._backend.threads import check_cancelled, serial_blas, thread_limit
from fastml._base.caching import cached_property
from fastml._base.input.lazy import is_dask
from fastml._base.maps.steps import map_steps, transform_into
from fastml._base.search.growth import Growth
from fastml._base.search.metrics import Truth
from fastml._base.search.pacing import Pace
from fastml._base.search.plan import Plan, Step
from fastml._base.search.protocol import attempt
from fastml._base.search.rows import Room, count_cells, count_rows, metadata_of, private_copy, take_block, take_rows
from fastml._base.search.scoring import Answering, Answers, FirstRows, Scorer, offset_key
from fastml._typing import Array, Data

MOST_TOGETHER = 128  # models that a family gets at once, which bounds the memory of their fitted state
FEWEST_SPREAD = 4  # fewer branches than this are too uneven to run side by side
SEEDS = 2**32  # a RandomState takes those below this
SPIN_SECONDS = 0.1  # for which BLAS's idle threads hold the cores after a call, so that no shorter step gains by them
FEW_CELLS = 1 << 20  # a step on fewer values than this is expected to be that short

Item = TypeVar("Item")
Scores = dict[str | None, float | str]  # by the scorer's name; a string tells why there is none
SharedFit = Callable[[Sequence[Any], int], Sequence[Any]]


class Outcome(NamedTuple):
    candidate: int
    fit_time: float
    score_time: float = 0.0
    scores: Sequence[Scores] = ()  # on the test rows, and then on the training rows
    kept: Any = None
    fit_error: str | None = None


@dataclass
class Job:
    """What all the folds have in common."""

    plan: Plan
    X: Data
    y: Data
    scorers: dict[str | None, Scorer]
    raises: bool
    train_scores: bool = False
    keep: Callable[[Any], Any] | None = None
    method: str | None = None  # whose answer for the test rows is kept, with the model's classes
    seed: int | None = None  # from which our models that have no random_state get theirs
    has_long_step: bool = False  # whether a transformer has taken over SPIN_SECONDS
    shared_fits: dict[type, SharedFit] = field(default_factory=dict)

    @property
    def needs_whole(self) -> bool:
        """Whether the user's code gets to see the fitted estimators, and the data as it was given."""
        return self.keep is not None or any(scorer.needs_whole for scorer in self.scorers.values())


@dataclass
class Series:
    """Fits of one candidate on ever more of ``train``, as in a learning curve. Each starts from the one before."""

    train: Array
    sides: "tuple[_Side, _Side] | None" = None  # whose rows are taken once for all the fits
    latest: Any = None
    rooms: tuple[Room, Room] | None = None  # for the first step's output, of the training rows and of the test rows


def grouped(items: Iterable[Item], key: Callable[[Item], object]) -> list[list[Item]]:
    groups: dict[object, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


class _Side:
    """The rows on one side of a fold. Nothing is copied until it is needed."""

    def __init__(self, job: Job, rows: Array, columns: Array | None) -> None:
        self.within: _Side | None = None  # a side that starts with these rows
        self.job = job
        self.rows = rows
        self.columns = columns
        self.truths: dict[int, Truth] = {}

    @cached_property
    def X(self) -> Data:
        X = self.job.X
        if self.within is not None and isinstance(X, np.ndarray):
            return self.within.X[: len(self.rows)]
        return take_rows(X, self.rows) if self.columns is None else take_block(X, self.rows, self.columns)

    @cached_property
    def y(self) -> Data:
        return take_rows(self.job.y, self.rows)

    @cached_property
    def fit_params(self) -> dict[str, Any]:
        return self._of_rows(self.job.plan.fit_params)

    @cached_property
    def score_params(self) -> dict[str | None, dict[str, Any]]:
        return {name: self._of_rows(scorer.params) for name, scorer in self.job.scorers.items()}

    @cached_property
    def offset(self) -> dict[str, Any]:
        """As an argument of our models' answers, if the fits have one."""
        key = offset_key(self.job.plan.fit_params)
        return {} if key is None else {"offset": self.fit_params[key]}

    def truth(self, name: str | None) -> Truth:
        key = id(self.job.scorers[name].params.get("sample_weight"))
        if key not in self.truths:
            self.truths[key] = Truth(self.y, self.score_params[name].get("sample_weight"))
        return self.truths[key]

    def _of_rows(self, params: Any) -> dict[str, Any]:
        return metadata_of(params, self.rows, count_rows(self.job.X) or 0)


class _Stage(NamedTuple):
    """The data after some steps."""

    fitted: tuple[Any, ...]
    training: Data  # None until the training rows have been taken
    scored: list[Data | Exception]  # for each side that is scored
    fit_time: float = 0.0  # each candidate's share, so far
    score_time: float = 0.0


class FoldWork:
    """``lock`` is held around the scorers that are not ours. A ``pace`` lets candidates run side by side."""

    def __init__(self, job: Job, index: int, fold: Sequence[Array], *, pairwise: bool, lock: Any, pace: Pace | None):
        train, test = fold
        columns = train if pairwise else None
        self.job = job
        self.paths = job.plan.paths
        self.index = index
        self.lock = lock
        self.pace = pace
        self.training = _Side(job, train, columns)
        self.sides = [_Side(job, test, columns), *[self.training] * job.train_scores]
        self.series: Series | None = None
        self.is_shared = len(self.paths) > 1 or job.train_scores or job.needs_whole

    def continue_series(self, series: Series) -> None:
        self.series = series
        series.sides = series.sides or (_Side(self.job, series.train, None), self.sides[0])
        longest, test = series.sides
        series.rooms = series.rooms or (Room(len(longest.rows)), Room(len(test.rows)))
        self.training.within = longest
        self.sides[0] = test

    def outcomes(self, candidates: list[int]) -> Iterator[list[Outcome]]:
        training = None if self.job.shared_fits else self.training.X
        return self._descend(candidates, _Stage((), training, [side.X for side in self.sides]))

    def grow(self, growth: Growth) -> "Grown | None":
        """The only candidate's model, if it can go on from the fit of the size before."""
        check_cancelled()
        start = perf_counter()
        with self._fresh([growth.step]) as (model,):
            is_fitted = growth.fit(model, self.training.X, self.training.y, self.training.fit_params)
        return Grown(self, model, perf_counter() - start) if is_fitted else None

    def _each(
        self, work: Callable[[list[int]], Iterable[list[Outcome]]], groups: list[list[int]]
    ) -> Iterator[list[Outcome]]:
        if self.pace and len(groups) >= FEWEST_SPREAD and thread_limit() > 1:
            return chain.from_iterable(self.pace.within_fold(lambda group: list(work(group)), groups, thread_limit()))
        return chain.from_iterable(map(work, groups))

    def _descend(self, candidates: list[int], stage: _Stage) -> Iterator[list[Outcome]]:
        depth = len(stage.fitted)
        if depth + 1 < len(self.paths[0]):
            branches = grouped(candidates, lambda candidate: self.paths[candidate][depth])
            return self._each(partial(self._branch, stage=stage), branches)
        families = grouped(candidates, self._family)
        groups = [each[top : top + MOST_TOGETHER] for each in families for top in range(0, len(each), MOST_TOGETHER)]
        return self._each(lambda group: [self._finish(group, stage)], groups)

    def _family(self, candidate: int) -> object:
        step = self.paths[candidate][-1]
        return type(step.prototype) if step.shares_work else candidate

    def _input(self, step: Step, values: Data) -> Data:
        return private_copy(values) if step.may_write and self.is_shared else values

    @contextmanager
    def _fresh(self, steps: list[Step]) -> Iterator[list[Any]]:
        """Models to fit. One without a seed borrows the fold's, since threads take global draws in no fixed order."""
        models = [step.fresh() for step in steps]
        borrowers = []
        if self.job.seed is not None and any(step.needs_seed for step in steps):
            place = crc32(f"{self.job.seed} {self.index} {steps[0].name}".encode())
            for step, model in zip(steps, models, strict=True):
                for number, part in enumerate(step.unseeded(model)):
                    part.random_state = (place + number) % SEEDS
                    borrowers.append(part)
        yield models
        for part in borrowers:
            part.random_state = None

    def _branch(self, candidates: list[int], stage: _Stage) -> Iterable[list[Outcome]]:
        """Fit the next transformer of candidates that agree up to it, and go on from its output."""
        check_cancelled()
        step = self.paths[candidates[0]][len(stage.fitted)]
        if step.is_skipped:
            return self._descend(candidates, stage._replace(fitted=(*stage.fitted, step.prototype)))
        start = perf_counter()
        with self._fresh([step]) as (transformer,), self._blas_for(step, candidates):
            training = attempt(self._fit_transform, step, transformer, stage.training)
        fitted = perf_counter()
        fit_time = stage.fit_time + (fitted - start) / len(candidates)
        if isinstance(training, Exception):
            reason = self._reason(training)
            return [[Outcome(candidate, fit_time, fit_error=reason) for candidate in candidates]]
        with self._blas_for(step, candidates):
            scored = [
                training if step.is_ours and X is stage.training else attempt(self._transform, step, transformer, X)
                for X in stage.scored
            ]
        self.job.has_long_step |= not step.is_ours and fitted - start > SPIN_SECONDS
        score_time = stage.score_time + (perf_counter() - fitted) / len(candidates)
        return self._descend(candidates, _Stage((*stage.fitted, transformer), training, scored, fit_time, score_time))

    def _blas_for(self, step: Step, candidates: list[int]) -> AbstractContextManager[None]:
        """Another library's short step must not leave BLAS's threads spinning on the cores that our model needs."""
        if step.is_ours or self.job.has_long_step or not any(self.paths[one][-1].is_ours for one in candidates):
            return nullcontext()
        return serial_blas() if not is_dask(self.job.X) and count_cells(self.job.X) < FEW_CELLS else nullcontext()

    def _fit_transform(self, step: Step, transformer: Any, X: Data) -> Data:
        y = self._input(step, self.training.y)
        params = step.own(self.training.fit_params)
        if rooms := self._rooms(step, transformer, X):
            return transform_into(transformer.fit(X, y, **params), X, rooms[0].empty)
        if hasattr(transformer, "fit_transform"):
            return transformer.fit_transform(self._input(step, X), y, **params)
        return transformer.fit(self._input(step, X), y, **params).transform(self._input(step, X))

    def _transform(self, step: Step, transformer: Any, X: Data | Exception) -> Data:
        if rooms := self._rooms(step, transformer, X):
            return transform_into(transformer, X, rooms[1].empty)
        return X if isinstance(X, Exception) else transformer.transform(self._input(step, X))

    def _rooms(self, step: Step, transformer: Any, X: Data) -> tuple[Room, Room] | None:
        """Where a series' first step may write, if it is a column map and the user gets no model that may hold it."""
        if self.series is None or self.job.needs_whole or step is not self.paths[0][0] or not step.is_ours:
            return None
        is_matrix = type(X) is np.ndarray and X.ndim == 2 and X.dtype in (np.float32, np.float64)
        return self.series.rooms if is_matrix and map_steps(transformer) == [transformer] else None

    def _finish(self, candidates: list[int], stage: _Stage) -> list[Outcome]:
        """Fit and score the last steps of one candidate, or of several that share their work."""
        check_cancelled()
        start = perf_counter()
        steps = [self.paths[candidate][-1] for candidate in candidates]
        results = self._fit(steps, stage.training)
        fit_time = stage.fit_time + (perf_counter() - start) / len(candidates)
        outcomes = []
        models = {}
        for candidate, result in zip(candidates, results, strict=True):
            if isinstance(result, Exception):
                outcomes.append(Outcome(candidate, fit_time, fit_error=self._reason(result)))
            else:
                models[candidate] = result
        if models:
            step = steps[0]
            copies = step.may_write and (self.is_shared or len(self.job.scorers) > 1)
            sources = [Answers([*models.values()], X, together=step.shares_work, copies=copies) for X in stage.scored]
            outcomes += self.judge(models, step, stage._replace(fit_time=fit_time), sources)
        return outcomes

    def _fit(self, steps: list[Step], X: Data) -> list[Any]:
        """Each step's fitted model, or its error."""
        if steps[0].shares_work:
            with self._fresh(steps) as models:
                results = attempt(self._fit_together, steps[0], models, X)
            if not isinstance(results, Exception):
                return results
        return [attempt(self._fit_alone, step, X) for step in steps]

    def _fit_together(self, step: Step, models: list[Any], X: Data) -> list[Any]:
        family = type(models[0])
        if family in self.job.shared_fits:
            return list(self.job.shared_fits[family](models, self.index))
        X = self.training.X if X is None else X
        params = step.own(self.training.fit_params)
        if self.series is None:
            return list(family._fit_together(models, X, self.training.y, **params))
        (model,) = models
        fit = model.fit if self.series.latest is None else partial(model._fit_from, self.series.latest)
        self.series.latest = fit(X, self.training.y, **params)
        return [model]

    def _fit_alone(self, step: Step, X: Data) -> Any:
        check_cancelled()
        X = self.training.X if X is None else X
        with self._fresh([step]) as (model,):
            model.fit(self._input(step, X), *self._targets(step, self.training), **step.own(self.training.fit_params))
        return model

    def _targets(self, step: Step, side: _Side) -> list[Data]:
        """A pipeline passes its last step None, where a search passes nothing."""
        return [] if side.y is None and step.name is None else [self._input(step, side.y)]

    def judge(self, models: dict[int, Any], step: Step, stage: _Stage, sources: Sequence[Answers]) -> list[Outcome]:
        """``sources`` has the models' answers for each side."""
        job = self.job
        fitted = list(models.values())
        wholes = [job.plan.assembled([*stage.fitted, model]) if job.needs_whole else None for model in fitted]
        scores = []
        seconds = []
        for side, answers in zip(self.sides, sources, strict=True):
            start = perf_counter()
            scores.append([self._scores(step, side, answers, place, whole) for place, whole in enumerate(wholes)])
            seconds.append(perf_counter() - start)
        kept: list[Any]
        if job.method is not None:
            kept = [
                (_answer(step, self.sides[0], sources[0], place, job.method), getattr(model, "classes_", None))
                for place, model in enumerate(fitted)
            ]
        else:
            kept = [job.keep and job.keep(whole) for whole in wholes]
        score_time = stage.score_time + seconds[0] / len(fitted)
        return [
            Outcome(candidate, stage.fit_time, score_time, [each[place] for each in scores], kept[place])
            for place, candidate in enumerate(models)
        ]

    def _scores(self, step: Step, side: _Side, answers: Answers, place: int, whole: Any) -> Scores:
        check_cancelled()
        scores: Scores = {}
        for name in self.job.scorers:
            score = attempt(self._score, name, step, side, answers, place, whole)
            if isinstance(score, Exception):
                scores[name] = self._reason(score)
            elif name is None and isinstance(score, dict):
                scores |= {key: _as_number(value, key) for key, value in score.items()}
            else:
                scores[name] = _as_number(score, name or self.job.scorers[name].call)
        return scores

    def _score(self, name: str | None, step: Step, side: _Side, answers: Answers, place: int, whole: Any) -> Any:
        scorer = self.job.scorers[name]
        model = answers.models[place]
        answer = partial(_answer, step, side, answers, place)
        metric = scorer.metric(model)
        if metric is not None and (score := metric(model, answer, side.truth(name))) is not None:
            return score
        params = side.score_params[name]
        if scorer.scoring is None and not scorer.needs_whole:
            offset = side.offset if step.is_ours else {}
            return model.score(answers.rows(), *self._targets(step, side), **offset | params)
        targets = [] if side.y is None else [private_copy(side.y)]
        with self.lock:
            if scorer.needs_whole:
                return scorer.call(whole, private_copy(side.X), *targets, **params)
            return scorer.call(Answering(model, answer), answers.X, *targets, **params)

    def _reason(self, error: Exception) -> str:
        if self.job.raises:
            raise error
        return "".join(format_exception(error))


def _answer(step: Step, side: _Side, answers: Answers, place: int, method: str) -> Any:
    if step.is_ours and side.offset:
        return getattr(answers.models[place], method)(answers.rows(), **side.offset)
    return answers.of(place, method)


def _as_number(score: Any, scorer: Any) -> float:
    if isinstance(score, np.ndarray | np.generic) and score.size == 1:
        score = score.item()
    if not isinstance(score, Number):
        raise ValueError(f"scoring must return a number, got {score!r} ({type(score)}) instead. (scorer={scorer})")
    return float(score)  # type: ignore[arg-type]


def run_fold(
    job: Job, index: int, fold: Sequence[Array], candidates: list[int], lock: Any = None, *, pace: Pace | None = None
) -> Iterator[list[Outcome]]:
    """The candidates' outcomes, in batches and in any order. The work is done as they are asked for."""
    paths = job.plan.paths
    for group in grouped(candidates, lambda candidate: paths[candidate][0].is_pairwise):
        pairwise = paths[group[0]][0].is_pairwise
        work = FoldWork(job, index, fold, pairwise=pairwise, lock=lock or threading.Lock(), pace=pace)
        yield from work.outcomes(group)


def run_series(job: Job, folds: dict[int, Sequence[Array]], lock: Any) -> Iterator[tuple[int, list[Outcome]]]:
    """``folds``, by their numbers, have the same test rows, and each has the first training rows of the next."""
    *_, (train, _) = folds.values()
    series = Series(train)
    growth = None if job.needs_whole else Growth(job.plan.paths[0])
    grown = []
    for index, fold in folds.items():
        work = FoldWork(job, index, fold, pairwise=False, lock=lock, pace=None)
        work.continue_series(series)
        if growth and (one := work.grow(growth)):
            grown.append(one)
        else:
            yield from ((index, outcomes) for outcomes in work.outcomes([0]))
    for top in range(0, len(grown), MOST_TOGETHER):
        yield from _judge_together(grown[top : top + MOST_TOGETHER], job.plan.paths[0][-1])


class Grown(NamedTuple):
    work: FoldWork
    model: Any
    fit_time: float


def _judge_together(grown: list[Grown], step: Step) -> Iterator[tuple[int, list[Outcome]]]:
    """The models of all sizes answer for the same columns, so one pass over each side of the last serves them all."""
    models = [one.model for one in grown]
    shared = [Answers(models, side.X, together=True, copies=False) for side in grown[-1].work.sides]
    outcomes = []
    for place, (work, model, fit_time) in enumerate(grown):
        sources = [FirstRows(answers, place, side.X) for answers, side in zip(shared, work.sides, strict=True)]
        outcomes += work.judge({0: model}, step, _Stage((), None, [], fit_time), sources)
    score_time = sum(outcome.score_time for outcome in outcomes) / len(outcomes)
    for one, outcome in zip(grown, outcomes, strict=True):
        yield one.work.index, [outcome._replace(score_time=score_time)]
