"""Separate fits of one estimator to sets of rows, such as groups or resamples. A failure spoils no other."""

import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone

from fastml._base.input.frames import is_instance
from fastml._base.input.lazy import refuse_dask, refuse_lazy_frames
from fastml._base.input.sparsity import check_sparse_indices
from fastml._base.search.rows import count_rows, metadata_of, take_rows
from fastml._typing import Array, Data


def _indexable(values: Data) -> Data:
    if sparse.issparse(values):
        return check_sparse_indices(values).tocsr()
    foreign = hasattr(values, "__array__") and not hasattr(values, "shape")  # Arrow's vectors among them
    return np.asarray(values) if foreign or is_instance(values, "pandas", "Index") else values


class Samples:
    """X and y as the user holds them, with the further arguments of a call. Those with an entry for each row follow."""

    def __init__(self, X: Data, y: Data, params: Mapping[str, Data]) -> None:
        refuse_dask(X, "X")
        refuse_lazy_frames(y=y, **params)
        self.X = _indexable(X)
        self.y = _indexable(y)
        self.params = {name: _indexable(value) for name, value in params.items() if value is not None}
        self.n = count_rows(self.X) or 0
        if not self.n:
            raise ValueError(f"X must have at least one row; got {type(X).__name__} with 0 samples.")
        for name, values in {"y": self.y, **self.params}.items():
            if name in ("y", "sample_weight", "offset") and count_rows(values) not in (None, self.n):
                raise ValueError(
                    f"Found inconsistent numbers of samples: X has {self.n} rows but {name} has {count_rows(values)}."
                )

    def take(self, rows: Array) -> tuple[Data, Data, dict[str, Data]]:
        return take_rows(self.X, rows), take_rows(self.y, rows), metadata_of(self.params, rows, self.n)


class SeparateFits:
    """Keeps the errors and the warnings, each with the numbers of the fits that gave it, to be reported once."""

    def __init__(self, estimator: Any, samples: Samples) -> None:
        self.estimator = estimator
        self.samples = samples
        self.errors: defaultdict[str, list[int]] = defaultdict(list)
        self.warnings: defaultdict[tuple[type[Warning], str], list[int]] = defaultdict(list)
        self.first_error: Exception | None = None

    def fail(self, numbers: Iterable[int], error: Exception) -> None:
        self.errors[f"{type(error).__name__}: {error}"].extend(numbers)
        self.first_error = self.first_error or error

    @contextmanager
    def watching(self, number: int) -> Iterator[None]:
        """Keep what the block raises and warns of."""
        with warnings.catch_warnings(record=True, action="always") as caught:
            try:
                yield
            except Exception as error:
                self.fail([number], error)
        for kind in dict.fromkeys((warning.category, str(warning.message)) for warning in caught):
            self.warnings[kind].append(number)

    def fit(self, problems: Iterable[tuple[int, Array]]) -> Iterator[tuple[int, Any]]:
        """From each problem's number and rows, the number and the model of each that could be fitted."""
        for number, rows in problems:
            X, y, params = self.samples.take(rows)
            model = clone(self.estimator)
            fitted = False
            with self.watching(number):
                model.fit(X, y, **params)
                fitted = True
            if fitted:
                yield number, model
