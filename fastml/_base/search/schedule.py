"""Where the folds run: on threads, in the caller's thread, or on joblib's workers.

Our fits release the GIL and share no state, so they run on threads. Others may hold the GIL or use a global random
generator, as LIBSVM does, so they never do.
"""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from math import gcd
from time import perf_counter, process_time
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from sklearn.utils.parallel import Parallel, delayed

from fastml._backend import config, kernels
from fastml._backend.threads import thread_limit
from fastml._base.input.lazy import is_dask
from fastml._base.search.fold import Job, Outcome, grouped, run_fold, run_series
from fastml._base.search.pacing import Pace
from fastml._base.search.protocol import attempt
from fastml._base.search.rows import CELL_BYTES, count_cells
from fastml._typing import Array

COPIED_BYTES = 1 << 30  # of X, in the folds that are under way; beyond it they take turns, with threads inside
WATCHED_SECONDS = 0.3  # long enough to tell how much work remains, and how many cores it uses
PROCESS_SECONDS = 5.0  # less work than this does not repay starting processes, which import the libraries anew
ONE_CORE = 1.3  # work that keeps more cores than this busy has threads of its own

Folds = Sequence[Sequence[Array]]
Record = Callable[[int, list[Outcome]], None]
Pending = dict[int, list[int]]  # the candidates that each fold has yet to try


def run(job: Job, folds: Folds, candidates: list[int], record: Record, n_jobs: int | None, pre_dispatch: Any) -> None:
    """Give ``record`` each fold's number and outcomes, from any thread."""
    longest_first = sorted(range(len(folds)), key=lambda index: -len(folds[index][0]))
    pending = dict.fromkeys(longest_first, candidates)
    libraries = {name for candidate in candidates for step in job.plan.paths[candidate] for name in step.libraries}
    is_ours = libraries <= {"fastml"} and not is_dask(job.X)
    has_backend = n_jobs != 1 and effective_n_jobs(None) > 1
    if has_backend or (not is_ours and n_jobs is not None and effective_n_jobs(n_jobs) > 1):
        _on_workers(job, folds, pending, record, n_jobs, pre_dispatch)
        return
    job = _sharing_folds(job, folds, candidates)
    width = min(thread_limit(), max(COPIED_BYTES // (CELL_BYTES * count_cells(job.X) + 1), 1))
    if n_jobs is not None:
        width = min(width, effective_n_jobs(n_jobs))
    if is_ours:
        _on_threads(job, folds, pending, record, width)
        return
    # The user's own code may have effects that must stay in this process.
    is_plain = all(scorer.is_named or scorer.scoring is None for scorer in job.scorers.values())
    may_move = width > 1 and is_plain and libraries <= {"fastml", "sklearn"} and not is_dask(job.X)
    if pending := _in_turn(job, folds, pending, record, watches=may_move):
        _on_workers(replace(job, shared_fits={}), folds, pending, record, width, pre_dispatch)


def _sharing_folds(job: Job, folds: Folds, candidates: list[int]) -> Job:
    """With what each family prepares for all the folds, if no step comes before the models."""
    paths = [job.plan.paths[candidate] for candidate in candidates]
    has_prefix = any(not step.is_skipped for path in paths for step in path[:-1])
    if has_prefix or is_dask(job.X) or any(path[0].is_pairwise for path in paths):
        return job
    trains = [train for train, _ in folds]
    fits = {}
    for steps in grouped((path[-1] for path in paths if path[-1].shares_work), lambda step: type(step.prototype)):
        models = [step.fresh() for step in steps]
        family = type(models[0])
        fit = attempt(family._share_folds, models, job.X, job.y, trains, **steps[0].own(job.plan.fit_params))
        if callable(fit):
            fits[family] = fit
    return replace(job, shared_fits=fits)


def _on_threads(job: Job, folds: Folds, pending: Pending, record: Record, width: int) -> None:
    lock = threading.Lock()
    pace = Pace(len(pending))
    inner_pace = pace if width == thread_limit() else None

    def work(task: list[int]) -> None:
        first = task[0]
        if len(task) == 1:
            for outcomes in run_fold(job, first, folds[first], pending[first], lock, pace=inner_pace):
                record(first, outcomes)
        else:
            for index, outcomes in run_series(job, {index: folds[index] for index in task}, lock):
                record(index, outcomes)

    tasks = _series(job, folds) or [[index] for index in pending]
    pace.run(work, tasks, width)


def _series(job: Job, folds: Folds) -> list[list[int]] | None:
    """The folds in runs of growing training rows, if they are a learning curve's and the model can use a start."""
    path, *others = job.plan.paths
    if others or job.shared_fits or not path[-1].takes_a_start or path[0].is_pairwise:
        return None
    runs = grouped(range(len(folds)), lambda index: id(folds[index][1]))
    trains = (pairwise(folds[index][0] for index in run) for run in runs)
    grows = all(np.array_equal(fewer, more[: len(fewer)]) for pairs in trains for fewer, more in pairs)
    return runs if grows and not any(step.may_write for step in path) else None


def _in_turn(job: Job, folds: Folds, pending: Pending, record: Record, *, watches: bool) -> Pending:
    """If it ``watches``, it stops once processes would repay their start, and gives what is left."""
    start, cpu_start = perf_counter(), process_time()
    total = sum(map(len, pending.values()))
    done = 0
    left = {index: dict.fromkeys(candidates) for index, candidates in pending.items()}
    for index, candidates in pending.items():
        for outcomes in run_fold(job, index, folds[index], candidates):
            record(index, outcomes)
            for outcome in outcomes:
                del left[index][outcome.candidate]
            done += len(outcomes)
            seconds = perf_counter() - start
            is_long = seconds > WATCHED_SECONDS and seconds * (total - done - 1) > PROCESS_SECONDS * done
            if watches and is_long and process_time() - cpu_start < ONE_CORE * seconds:
                return {index: list(rest) for index, rest in left.items() if rest}
    return {}


def _on_workers(job: Job, folds: Folds, pending: Pending, record: Record, n_jobs: Any, pre_dispatch: Any) -> None:
    tasks = _tasks(pending, effective_n_jobs(n_jobs))
    bare = replace(job, X=None, y=None)  # as arguments of their own, joblib sends the arrays to a worker only once
    calls = (delayed(_task)(bare, job.X, job.y, index, folds[index], part, kernels.backend) for index, part in tasks)
    parallel = attempt(Parallel, n_jobs, pre_dispatch=pre_dispatch or "all", return_as="generator")
    if isinstance(parallel, Exception):  # not every backend gives results as they come
        parallel = Parallel(n_jobs, pre_dispatch=pre_dispatch or "all")
    for outcomes, (index, _) in zip(parallel(calls), tasks, strict=True):
        record(index, outcomes)


def _tasks(pending: Pending, workers: int) -> list[tuple[int, list[int]]]:
    """Whole folds, while they keep all workers busy. The others are cut up, and each piece fits its own prefixes."""
    folds = list(pending.items())
    left_over = len(folds) % workers
    tasks = folds[: len(folds) - left_over]
    for index, candidates in folds[len(tasks) :]:
        pieces = min(workers // gcd(workers, left_over), len(candidates))
        tasks.extend((index, candidates[first::pieces]) for first in range(pieces))
    return tasks


def _task(job: Job, X: Any, y: Any, index: int, fold: Any, candidates: list[int], backend: str) -> list[Outcome]:
    with config(backend=None if backend == kernels.backend else backend):
        return [outcome for batch in run_fold(replace(job, X=X, y=y), index, fold, candidates) for outcome in batch]
