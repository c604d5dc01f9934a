"""What families use to share work: groups of like candidates, and summaries of folds merged from those of blocks."""

import pickle
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import reduce
from typing import Any, TypeVar

import numpy as np

from fastml._backend.threads import check_cancelled
from fastml._base.chunks.sweep import Chunk
from fastml._base.search.fold import grouped
from fastml._base.search.origins import is_constant
from fastml._base.search.protocol import attempt
from fastml._base.search.rows import take_rows
from fastml._typing import Array, Data

Model = TypeVar("Model")
Summary = TypeVar("Summary")
FitFold = Callable[[Sequence[Any], int], Sequence[Any]]

DATA_ATTRIBUTES = ("n_features_in_", "feature_names_in_", "classes_", "_single")
AMPLE_ITERATIONS = 50  # a lower max_iter may stop a fit early, and then its start would change its answer
ROWS_PER_SUMMARY = 4  # a block's rows take this many times its summary's memory, which bounds that of them all
BLOCK_ROWS = 512  # a smaller block is read again sooner than its summary is merged
MOST_BLOCKS = 64  # a fold merges most of them, so the merges grow with the square of this
LEAST_SAVING = 1.5  # if the sets together hold fewer than this many times the rows, merging saves too little


def take_chunk(chunk: Chunk, rows: Array) -> Chunk:
    return Chunk(*(take_rows(part, rows) for part in (chunk.X, chunk.y, chunk.weights)))


def rows_for_folds(reader: Any, X: Data, y: Data, trains: Sequence[Array], **params: Any) -> Chunk | None:
    """All the rows as a classifier reads them, if they are in memory and each fold gives weight to every class.

    Each fold would then find the classes that ``reader`` has recorded.
    """
    whole: Chunk | None = reader._read(X, y, in_place=False, **params).whole
    if whole is None:
        return None
    totals = (np.bincount(whole.y[rows], take_rows(whole.weights, rows), len(reader.classes_)) for rows in trains)
    return whole if all(map(np.all, totals)) else None


def setting_of(model: Any, names: Iterable[str]) -> Hashable:
    """Equal for models that agree in these parameters, or that lack them."""
    values = (getattr(model, name, None) for name in names)
    return tuple(value if is_constant(value) else pickle.dumps(value) for value in values)


def siblings(models: Iterable[Model], *names: str) -> list[list[Model]]:
    """The models, in groups within which these attributes are equal."""
    groups: list[tuple[list[Any], list[Model]]] = []
    for model in models:
        values = [getattr(model, name) for name in names]
        for known, group in groups:
            if known == values:
                group.append(model)
                break
        else:
            groups.append((values, [model]))
    return [group for _, group in groups]


def learned(model: Any) -> dict[str, Any]:
    """What a model has recorded so far, beside its parameters. Its siblings can take that over."""
    parameters = model.get_params(deep=False)
    return {name: value for name, value in vars(model).items() if name not in parameters}


def adopt(model: Any, state: Mapping[str, Any]) -> None:
    """Give a model what a sibling has ``learned``."""
    vars(model).update(state)


def takes_only_weights(y: Data, params: Mapping[str, Any]) -> bool:
    """Whether a fit is given at most ``sample_weight``, and no name of a column in place of a vector."""
    return params.keys() <= {"sample_weight"} and not any(isinstance(value, str) for value in (y, *params.values()))


def fit_in_groups(
    models: Sequence[Model], names: Sequence[str], fit: Callable[[list[Model]], Sequence[Model | Exception]]
) -> list[Model | Exception]:
    """Give ``fit`` the models that agree in the named parameters, and return its results in the models' order."""
    results: dict[int, Model | Exception] = {}
    for group in grouped(models, lambda model: setting_of(model, names)):
        results.update(zip(map(id, group), fit(group), strict=True))
    return [results[id(model)] for model in models]


def fit_each(
    models: Sequence[Model], reader: Any, fit: Callable[[Model], object], order: Callable[[Model], float] | None = None
) -> list[Model | Exception]:
    """Finish each model's fit, on data that ``reader`` has read for them all. They go by rising ``order``."""
    known = {name: vars(reader)[name] for name in DATA_ATTRIBUTES if name in vars(reader)}
    errors: dict[int, Exception] = {}
    for model in models if order is None else sorted(models, key=order):
        check_cancelled()
        vars(model).update(known)
        if isinstance(outcome := attempt(fit, model), Exception):
            errors[id(model)] = outcome
    return [errors.get(id(model), model) for model in models]


def merged_summaries(
    sets: Sequence[Array],
    n: int,
    weights: Array | None,
    summarise: Callable[[Array], Summary],
    merge: Callable[[Summary, Summary], Summary],
    summary_rows: int,
) -> Callable[[int], Summary] | None:
    """Gives the summary of ``sets[i]``, with each row read once for all the sets. None if that would not pay.

    Rows that belong to the same sets form a block. A set's summary merges those of its own blocks, and nothing is ever
    subtracted, so no other row touches it. A summary takes the memory of ``summary_rows`` rows.
    """
    blocks = np.zeros(n, np.intp)
    members = np.zeros((1, 0), bool)  # whether each block is in each set
    for rows in sets:
        counts = np.bincount(rows, minlength=n)
        if counts.max() > 1:
            return None
        halves = 2 * blocks + (counts if weights is None else counts * (weights > 0))
        occupied = np.flatnonzero(np.bincount(halves))
        if len(occupied) > min(MOST_BLOCKS, n // max(ROWS_PER_SUMMARY * summary_rows, BLOCK_ROWS)):
            return None
        numbers = np.zeros(2 * len(members), np.intp)
        numbers[occupied] = np.arange(len(occupied))
        blocks = numbers[halves]
        members = np.column_stack([members[occupied // 2], occupied % 2 == 1])
    sizes = np.bincount(blocks)
    used = np.flatnonzero(members.any(axis=1))
    if not members.any(axis=0).all() or (sizes @ members).sum() < LEAST_SAVING * sizes[used].sum():
        return None
    summaries = {block: summarise(np.flatnonzero(blocks == block)) for block in used}
    return lambda index: reduce(merge, (summaries[block] for block in np.flatnonzero(members[:, index])))
