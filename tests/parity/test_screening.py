"""Rows rounded to 8 or 16 bits only rule candidates out: on any data, the answers are those of exact distances."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import fastml
from fastml._backend import kernels

DTYPES = [np.float32, np.float64]


def _plain(X, rng):
    return X


def _far_from_zero(X, rng):
    return X + 1000


def _tiny(X, rng):
    return X * np.finfo(X.dtype).tiny ** 0.5 * 1e4


def _huge(X, rng):
    return X * (np.finfo(X.dtype).max ** 0.5 / 100)


def _one_wide_column(X, rng):
    """The others all round to zero."""
    X[:, 3] = 1000 * rng.choice([-1, 1], len(X))
    return X


def _tight_groups(X, rng):
    """A group is narrower than the rounding."""
    return X + 3000 * X[rng.integers(3, size=len(X))]


def _rows_of_unequal_size(X, rng):
    return X * 10 ** rng.uniform(-3, 3, (len(X), 1))


def _on_a_line(X, rng):
    """Here rounding can move a distance by nearly all that the bound allows."""
    X[:] = rng.uniform(-1, 1, (len(X), 1))
    X[:, 0] = 8
    X[::2, 0] = -8
    return X


def _mostly_equal(X, rng):
    X[rng.random(len(X)) < 0.8] = X[0]
    return X


KINDS = [
    *(_plain, _far_from_zero, _tiny, _huge, _one_wide_column),
    *(_tight_groups, _rows_of_unequal_size, _on_a_line, _mostly_equal),
]


def _rows(kind, n, d, dtype, rng):
    return kind(rng.standard_normal((n, d), dtype), rng).astype(dtype)


def _nearest_rows(queries, X, count):
    everywhere = np.array([0, len(X)], np.intp), np.zeros((len(queries), 1), np.intp)
    return kernels.topk.nearest_rows(queries, X, count, *everywhere)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("kind", KINDS)
def test_neighbours_are_the_nearest(kind, dtype, rng):
    X = _rows(kind, 1901, 37, dtype, rng)
    with fastml.config(backend="checked", n_threads=2):
        _nearest_rows(X[:70], X[30:], 7)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("queries", [2, 20, 600])
def test_of_neighbours_that_tie_the_first_are_kept_however_many_ask(queries, dtype, rng):
    X = rng.integers(2, size=(2000, 24)).astype(dtype)
    expected = cdist(X[:queries], X, "sqeuclidean").argsort(axis=1, kind="stable")[:, :9]
    assert (_nearest_rows(X[:queries], X, 9)[1] == expected).all()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("kind", KINDS)
def test_labels_are_the_nearest_and_their_bounds_hold(kind, dtype, rng):
    X = _rows(kind, 301, 573, dtype, rng)
    centers = X[:70]
    with fastml.config(backend="checked", n_threads=2):
        for groups in (1, 24):
            state = np.empty(len(X), np.int32), np.empty(len(X), dtype), np.empty((len(X), groups), dtype)
            kernels.assignment.reassign(X, centers, None, *state)
            moved = centers + (X[140:210] - centers) / 50
            kernels.assignment.reassign(X, moved, np.linalg.norm(moved - centers, axis=1), *state)


def _by_copy(X, centers, rounded=False):
    labels = np.empty(len(X), np.int32)
    copy = kernels.compact_rows.compact(X, X[0])
    return labels, kernels.assignment.nearest_by_copy(X, centers, X[0], *copy, labels, rounded)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("kind", KINDS)
def test_labels_from_a_compact_copy_are_the_nearest(kind, dtype, rng):
    X = _rows(kind, 1100, 5, dtype, rng)
    with fastml.config(backend="checked", n_threads=2):
        for count in (1, 2, 7):
            _by_copy(X, X[1 : 1 + count])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("kind", KINDS)
def test_labels_from_rounded_centres_are_the_nearest(kind, dtype, rng):
    with fastml.config(backend="checked", n_threads=2):
        for d, count in [(5, 1), (9, 13), (32, 18), (128, 39)]:
            X = _rows(kind, 700, d, dtype, rng)
            _by_copy(X, X[1 : 1 + count], rounded=True)


@pytest.mark.parametrize("dtype", DTYPES)
def test_rows_whose_order_the_rounding_of_centres_reverses_are_measured(dtype):
    """Every column of the nearest centre rounds away from the rows, and of the next towards them."""
    step = 1 / (65535 - 128)  # of centres whose 1-norm is 1
    centers = np.array([np.full(128, -1 / 128), np.full(128, 400.49 * step), np.full(128, 399.51 * step)], dtype)
    centers[2, 0] += 50 * step  # a lead, but less than the 125 steps that the rounding hides
    X = np.ones((128, 128), dtype)
    X[0] = 0
    assert (_by_copy(X, centers, rounded=True)[0][1:] == 1).all()


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_compact_copy_leaves_in_doubt_only_the_rows_near_a_border(dtype, rng):
    X = rng.uniform(-1, 1, (1280, 3)).astype(dtype)
    X[::10, 0] = 0.3 + rng.choice([-3e-6, 3e-6], 128)  # a tenth of a code's step from the border
    labels, doubtful = _by_copy(X, np.array([[0.1, 0, 0], [0.5, 0, 0]], dtype))
    assert (labels == (X[:, 0] > 0.3)).all()
    assert 128 <= doubtful < 135


@pytest.mark.parametrize("dtype", DTYPES)
def test_rows_too_coarse_for_fine_centres_get_their_nearest(dtype, rng):
    """Rounding each row loses every column in which the centres differ."""
    X = rng.standard_normal((300, 600), dtype)
    centers = rng.standard_normal((70, 600), dtype)
    X[100:, 0] = 500
    assert (kernels.assignment.nearest(X, centers) == cdist(X, centers).argmin(axis=1)).all()


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_row_whose_rounding_points_at_the_wrong_answer_is_measured(dtype, rng):
    """Every code of the nearest row rounds away from the queries, which is the worst that the bound allows."""
    X = np.zeros((2000, 32), dtype)
    X[0] = np.r_[127, np.full(16, 11), np.full(15, 10)]  # whole numbers, which round to themselves
    X[-2] = np.r_[127, np.full(31, 10.51)]
    queries = np.tile(np.r_[127, np.zeros(31)].astype(dtype), (64, 1))
    assert (_nearest_rows(queries, X, 1)[1] == len(X) - 2).all()
