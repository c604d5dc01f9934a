"""A shape of random arguments, and the register of exercises that take one."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from fastml._base.input.casting import Frame
from fastml._types.arguments import Kernel
from fastml._types.enums import Formula
from fastml._types.frames import Chunk, Column, ColumnKind
from fastml._typing import Array, Matrix


class Case(NamedTuple):
    n: int  # rows
    d: int  # columns
    k: int  # centres, targets, units or other rows
    dtype: type[np.floating]
    sparse: bool
    random: np.random.Generator

    def normal(self, *shape: int) -> Array:
        return self.random.normal(size=shape).astype(self.dtype)

    def matrix(self, rows: int = 0, *, far: bool = False) -> Matrix:
        """``far`` puts half the rows in a tight and distant group, where expanded distances cancel."""
        X = self.normal(rows or self.n, self.d)
        if self.sparse:
            X *= self.random.random(X.shape) < 0.4
        if far:
            X[::2, 0] += 3000
        return csr_array(X) if self.sparse else X

    def frame(self, *, gaps: bool = False) -> Frame:
        """Columns of every type that ``dtype`` holds, each cut in its own place; with ``gaps``, some are masked."""
        own = np.dtype(self.dtype).str
        kinds = [own, "i1", "u1", "i2", "u2", "?"] + ["i4", "u4", "i8", "u8", "f4"] * (self.dtype == np.float64)
        columns = []
        for at in range(self.d):
            kind = np.dtype(kinds[at // 2 % len(kinds)] if at % 2 else own)
            values = 10 * self.normal(self.n)
            parts = np.split((abs(values) if kind.kind == "u" else values).astype(kind), [self.random.integers(self.n)])
            masks = [self.random.random(len(part)) < 0.1 if gaps and at % 3 else None for part in parts]
            columns.append(Column(ColumnKind.NUMBERS, list(map(Chunk, parts, masks))))
        return Frame(columns)

    def weights(self) -> Array:
        """Some are zero, but never the first."""
        return np.append(1, self.random.choice([0, 0.5, 1, 3], self.n - 1))

    def labels(self) -> Array:
        return self.random.integers(self.k, size=self.n, dtype=np.int32)

    def origin(self) -> Array:
        return self.normal(self.d) * (self.random.random(self.d) < 0.5)

    def positive_definite(self) -> Array:
        A = self.random.normal(size=(self.n, self.d))
        return np.asarray(A.T @ A + np.eye(self.d))

    def kernel(self, formula: Formula) -> Kernel:
        return Kernel(formula, 0.7 / self.d, 0.5, 3)


EXERCISES: dict[str, Callable[[Case], None]] = {}


def exercises(name: str) -> Callable[[Callable[[Case], None]], None]:
    return lambda function: EXERCISES.update({name: function})
