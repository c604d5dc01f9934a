"""The models of a search that share one look for neighbours answer as separate fits do, ties included."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.model_selection import ParameterGrid

from fastml import KNeighborsClassifier, KNeighborsRegressor
from fastml._solvers.search import Search

GRID = ParameterGrid({"n_neighbors": [4, 1, 9, 2], "weights": ["uniform", "distance", lambda d: np.exp(-d)]})


@pytest.mark.parametrize(
    ("family", "method"),
    [(KNeighborsClassifier, "predict"), (KNeighborsClassifier, "predict_proba"), (KNeighborsRegressor, "predict")],
)
@pytest.mark.parametrize(
    ("storage", "options"),
    [
        (np.asarray, {}),
        (np.float32, {}),
        (sparse.csr_array, {"metric": "cosine"}),
        (np.asarray, {"algorithm": "kd_tree"}),
        (np.asarray, {"p": 1}),
        (np.asarray, {"algorithm": "ivf", "n_probes": 1, "random_state": 0}),
    ],
)
def test_rows_with_many_ties(family, method, storage, options, rng):
    X, y = storage(rng.integers(5, size=(365, 4)) / 10), rng.integers(3, size=300)
    shared = family._fit_together([family(**params, **options) for params in GRID], X[:300], y)
    for params, answer in zip(GRID, family._answer_together(shared, method, X[300:]), strict=True):
        assert_array_equal(answer, getattr(family(**params, **options).fit(X[:300], y), method)(X[300:]))


def test_one_search_of_the_training_rows_serves_all_that_can_answer(monkeypatch, rng):
    X, y = rng.normal(size=(120, 9)), rng.integers(3, size=100)
    searched = []
    nearest = Search.nearest
    monkeypatch.setattr(Search, "nearest", lambda self, *args: searched.append(self.X) or nearest(self, *args))
    models = KNeighborsClassifier._fit_together([KNeighborsClassifier(k) for k in (3, 101, 7, 1)], X[:100], y)
    answers = KNeighborsClassifier._answer_together(models, "predict", X[100:])
    assert [isinstance(answer, ValueError) for answer in answers] == [False, True, False, False]
    assert_array_equal(searched, [X[:100]])
