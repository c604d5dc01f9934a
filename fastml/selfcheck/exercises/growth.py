"""Exercises for binning, and for growing exact and boosted trees."""

import numpy as np
from scipy.sparse import csr_array

from fastml._backend import kernels
from fastml._base.input.casting import Frame
from fastml._solvers.trees.binning import bin_columns, rank_columns
from fastml._types.arguments import Loss
from fastml._types.enums import Criterion, Family, Link
from fastml._types.growth import BoostingRules, GrowthRules
from fastml._typing import Array
from fastml.selfcheck.exercises._case import Case, exercises

ROWS, COLUMNS, CLASSES = 70, 10, 4  # At most, for the twins measure every cut anew.
LOSSES = [
    Loss(Family.TWEEDIE),
    Loss(Family.TWEEDIE, Link.LOG, 1),
    Loss(Family.BERNOULLI, Link.LOGIT),
    Loss(Family.MULTINOMIAL, Link.LOGIT),
    Loss(Family.PINBALL, shape=0.3),
]


def _table(case: Case) -> Array:
    """The first column has few levels, and the last has gaps."""
    X = case.normal(min(case.n, ROWS), min(case.d, COLUMNS))
    X[:, 0] = abs(X[:, 0] * 2).round().clip(max=4)
    if case.sparse:
        X *= case.random.random(X.shape) < 0.4
    X[1::5, -1] = np.nan
    return X


def _problem(case: Case, loss: Loss, n: int) -> tuple[Array, Array, Array]:
    """Scores, targets and weights."""
    width = 3 if loss.family == Family.MULTINOMIAL else 1
    y = case.random.integers(max(2, width), size=n) if loss.link == Link.LOGIT else case.random.gamma(2, size=n)
    dtype = np.uint8 if loss.link == Link.LOGIT and case.random.random() < 0.5 else float
    return case.random.normal(size=(width, n)), y.astype(dtype), case.random.uniform(1, 2, n)


@exercises("binning.find_edges")
def _(case: Case) -> None:
    X = case.frame(gaps=True)
    rows = np.arange(0, case.n, 2)
    kernels.binning.find_edges(X, None, None, 0)
    kernels.binning.find_edges(X, None, None, 7)
    kernels.binning.find_edges(X, rows, case.random.integers(1, 4, len(rows)).astype(float), 5)


@exercises("binning.encode")
def _(case: Case) -> None:
    sizes = case.random.integers(20, size=case.d)
    edges = np.concatenate([np.sort(case.random.integers(-20, 20, size) / 2) for size in sizes])
    for dtype in (np.uint8, np.uint16, np.uint32):
        out = np.empty((case.d, case.n), dtype)
        kernels.binning.encode(case.frame(gaps=True), edges, np.append(0, sizes.cumsum()), sizes + 1, out)


@exercises("binning.by_rows")
def _(case: Case) -> None:
    kernels.binning.by_rows(case.random.integers(256, size=(case.d, case.n), dtype=np.uint8))


@exercises("exact.grow")
def _(case: Case) -> None:
    X, random = _table(case), case.random
    n, d = X.shape
    ranks = rank_columns(csr_array(X) if case.sparse else X)
    for criterion in random.choice(len(Criterion), 2, replace=False):
        classes = min(case.k, CLASSES) if criterion in (Criterion.GINI, Criterion.ENTROPY) else 0
        outputs = random.choice([1, 1, 2])
        y = random.integers(classes, size=(n, outputs)).astype(float) if classes else random.gamma(2, size=(n, outputs))
        signs = random.integers(-1, 2, (d,))
        rules = GrowthRules(
            Criterion(criterion),
            max_depth=4,
            max_leaf_nodes=6 if random.random() < 0.3 else None,
            min_samples_leaf=int(random.integers(1, 3)),
            max_features=2,
            random_thresholds=random.random() < 0.3,
            monotonic=signs if outputs == 1 and classes in (0, 2) and random.random() < 0.5 else None,
        )
        weights = case.weights()[:n] * random.uniform(1, 2, (2, n))
        kernels.exact.grow(ranks, y, classes, weights, random.integers(99, size=2, dtype=np.uint64), None, rules)


@exercises("boosting.total_loss")
def _(case: Case) -> None:
    for loss in LOSSES:
        kernels.boosting.total_loss(loss, *_problem(case, loss, case.n))


@exercises("boosting.boost")
def _(case: Case) -> None:
    X, random = _table(case), case.random
    n, d = X.shape
    bins = bin_columns(Frame(X), np.array([random.choice([5, 300])] + [-1] * (d - 1)), None, None, 16, 0)
    loss = LOSSES[random.integers(len(LOSSES))]
    rules = GrowthRules(max_leaf_nodes=4, min_samples_leaf=2, monotonic=np.append(0, random.integers(-1, 2, d - 1)))
    groups = (random.random((2, d)) < 0.7).view(np.uint8) if random.random() < 0.3 else None
    steps = BoostingRules(0.3, random.choice([0, 0.5]), feature_share=random.choice([0.4, 1]), interactions=groups)
    kernels.boosting.boost(bins, loss, *_problem(case, loss, n), np.array([3, 9], np.uint64), rules, steps)
