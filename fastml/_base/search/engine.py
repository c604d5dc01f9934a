"""Fit every candidate on every fold, and gather the scores."""

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.exceptions import FitFailedWarning
from sklearn.utils import check_random_state
from tqdm import tqdm

from fastml._base.driver import warn
from fastml._base.input.lazy import is_dask
from fastml._base.input.targets import encode_labels
from fastml._base.search import schedule, text
from fastml._base.search.fold import SEEDS, Job, Outcome, grouped
from fastml._base.search.origins import parts
from fastml._base.search.plan import Plan, Settings
from fastml._base.search.protocol import attempt
from fastml._base.search.rows import count_rows, row_numbers, take_rows
from fastml._base.search.scoring import Scorer, named_scorings
from fastml._typing import Array, Data


class Evaluation(NamedTuple):
    """Each array has a row for each candidate and a column for each fold. A lone score is named "score"."""

    test: dict[str, Array]
    train: dict[str, Array]
    fit_time: Array
    score_time: Array
    kept: list[list[Any]]
    is_multimetric: bool


class Running(NamedTuple):
    """How the work is run and shown, which changes no result."""

    n_jobs: int | None = None
    pre_dispatch: int | str | None = "2*n_jobs"
    verbose: int = 0
    label: str = "fits"


def evaluate(
    estimator: Any,
    candidates: Sequence[Settings],
    X: Data,
    y: Data,
    folds: Iterable[Sequence[Data]],
    scoring: Any = None,
    *,
    fit_params: Settings | None = None,
    score_params: Settings | None = None,
    params_by_scorer: Mapping[str | None, Settings] | None = None,
    error_score: float | str = "raise",
    train_scores: bool = False,
    keep: Callable[[Any], Any] | None = None,
    codes: Array | None = None,
    random: np.random.RandomState | None = None,
    running: Running = Running(),  # noqa: B008
) -> Evaluation:
    """Score the estimator with each candidate's parameters on each fold, which is a pair of training and test rows.

    The metadata is for all the rows. Every scorer gets ``score_params``, and its own entry of ``params_by_scorer``.
    ``keep`` says what to keep of each fitted estimator. ``codes`` are ``label_codes(y)``, if they are known already.
    ``random`` seeds our models that have no seed, which otherwise draw from the global generator as their threads run.
    """
    scorers = {
        name: Scorer(estimator, one, {**(score_params or {}), **(params_by_scorer or {}).get(name, {})})
        for name, one in named_scorings(estimator, scoring).items()
    }
    plan = Plan(estimator, candidates, fit_params or {})
    job = Job(plan, X, y, scorers, error_score == "raise", train_scores, keep, seed=_seed(plan, random))
    if _ignores_label_names(job) and (codes := label_codes(y) if codes is None else codes) is not None:
        job.y = codes
    table = _outcomes(job, folds, running)
    _report_failures([outcome for row in table for outcome in row], error_score)
    names = _score_names(table) or list(scorers)

    def scores(side: int) -> dict[str, Array]:
        return {
            "score" if name is None else name: np.array(
                [[_score_of(outcome, side, name, error_score) for outcome in row] for row in table], float
            )
            for name in names
        }

    return Evaluation(
        test=scores(0),
        train=scores(1) if train_scores else {},
        fit_time=np.array([[outcome.fit_time for outcome in row] for row in table]),
        score_time=np.array([[outcome.score_time for outcome in row] for row in table]),
        kept=[[outcome.kept for outcome in row] for row in table],
        is_multimetric=names != [None],
    )


def answer_folds(
    estimator: Any, X: Data, y: Data, folds: Iterable[Any], method: str, fit_params: Settings, running: Running
) -> list[tuple[Any, Any]]:
    """For each fold, what ``method`` gives for the test rows, and the classes that the model knew."""
    plan = Plan(estimator, [{}], fit_params)
    job = Job(plan, X, y, {}, raises=True, method=method, seed=_seed(plan, check_random_state(None)))
    return [outcome.kept for outcome in _outcomes(job, folds, running)[0]]


def _seed(plan: Plan, random: np.random.RandomState | None) -> int | None:
    if random is None or not any(step.needs_seed for step in plan.steps()):
        return None
    return int(random.randint(SEEDS, dtype=np.uint32))


def label_codes(y: Data) -> Array | None:
    """The places of labels in their order, if they are strings, which are slow to sort and compare."""
    n = count_rows(y)
    if not n or is_dask(y):
        return None
    first = np.asarray(take_rows(y, np.arange(1)))
    if first.dtype.kind not in "OUT" or first.ndim != 1:
        return None
    encoded = attempt(encode_labels, y, n)  # if they are unsound, each fit says so
    if isinstance(encoded, Exception) or encoded[0].dtype.kind not in "OU" or "-1" in encoded[0]:  # "no label"
        return None
    return encoded[1]


def _ignores_label_names(job: Job) -> bool:
    """Whether no step and no scorer can tell labels from their codes. A dict, as of class weights, may name them."""
    steps = job.plan.steps()
    if job.needs_whole or not all(step.is_ours for step in steps):
        return False
    if any(isinstance(part, Mapping) for step in steps if not step.is_flat for part in parts(step.prototype)):
        return False
    models = {type(path[-1].prototype): path[-1].prototype for path in job.plan.paths}.values()
    return all(is_classifier(model) and all(one.metric(model) for one in job.scorers.values()) for model in models)


def _outcomes(job: Job, splits: Iterable[Sequence[Data]], running: Running) -> list[list[Outcome]]:
    folds = [(row_numbers(train), row_numbers(test)) for train, test in splits]
    count = len(job.plan.paths)
    if not (folds and count):
        raise ValueError("No fits were performed. Was the CV iterator empty? Were there no candidates?")
    found: dict[tuple[int, int], Outcome] = {}
    bar = tqdm(desc=running.label, total=count * len(folds), unit="fit") if running.verbose else None
    lock = threading.Lock()

    def record(index: int, outcomes: list[Outcome]) -> None:
        for outcome in outcomes:
            found[outcome.candidate, index] = outcome
        if bar is not None:
            with lock:
                bar.update(len(outcomes))

    try:
        for part, candidates in _with_text_counted(job, len(folds)):
            schedule.run(part, folds, candidates, record, running.n_jobs, running.pre_dispatch)
    finally:
        if bar is not None:
            bar.close()
    return [[found[candidate, index] for index in range(len(folds))] for candidate in range(count)]


def _with_text_counted(job: Job, n_folds: int) -> Iterator[tuple[Job, list[int]]]:
    """The job in parts, each with its candidates. Those that count terms alike start from one matrix of counts."""
    paths = job.plan.paths
    everyone = list(range(len(paths)))
    if job.needs_whole or len(paths[0]) == 1 or n_folds == 1 or paths[0][0].own(job.plan.fit_params):
        yield job, everyone
        return
    keys = {step: text.counting_key(step) for step in {path[0] for path in paths}}
    for candidates in grouped(everyone, lambda candidate: keys[paths[candidate][0]]):
        first = paths[candidates[0]][0]
        if keys[first] is None or isinstance(counts := attempt(text.count_terms, first, job.X), Exception):
            yield job, candidates
            continue
        swaps = {step: text.after_counting(step) for step, key in keys.items() if key == keys[first]}
        plan = copy(job.plan)
        plan.paths = [(swaps.get(path[0], path[0]), *path[1:]) for path in paths]
        yield replace(job, plan=plan, X=counts), candidates


def _score_names(table: list[list[Outcome]]) -> list[str | None]:
    """A function may give a dict of scores, whose names only a call that succeeded can tell."""
    scores = (outcome.scores[0] for row in table for outcome in row if outcome.scores)
    return next((list(each) for each in scores if not isinstance(each.get(None), str)), [])


def _score_of(outcome: Outcome, side: int, name: str | None, error_score: Any) -> Any:
    score = outcome.scores[side].get(name) if outcome.scores else None
    return error_score if score is None or isinstance(score, str) else score


def _report_failures(outcomes: list[Outcome], error_score: float | str) -> None:
    reasons = (score for one in outcomes for side in one.scores for score in side.values() if isinstance(score, str))
    for reason, count in Counter(reasons).items():
        warn(f"Scoring failed {count} times, and those scores are set to {error_score}:\n{reason}", UserWarning)
    errors = Counter(outcome.fit_error for outcome in outcomes if outcome.fit_error is not None)
    if not errors:
        return
    details = "\n".join(f"{count} fits failed with the following error:\n{error}" for error, count in errors.items())
    advice = f"To stop at the first failure, set error_score='raise'.\n\n{details}"
    if errors.total() == len(outcomes):
        raise ValueError(f"All the {len(outcomes)} fits failed. {advice}")
    summary = f"{errors.total()} fits failed out of a total of {len(outcomes)}, and their scores are {error_score}."
    warn(f"{summary} {advice}", FitFailedWarning)
