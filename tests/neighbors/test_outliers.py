import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import neighbors

from fastml.neighbors import LocalOutlierFactor


@pytest.mark.parametrize("d", [2, 30])
@pytest.mark.parametrize(
    "params", [{}, {"contamination": 0.1, "p": 1}, {"metric": "cosine"}, {"metric": "precomputed"}]
)
def test_scores_are_those_of_the_peer(d, params, rng):
    X, Q = rng.standard_t(3, (200, d)), rng.standard_t(2, (30, d))
    if params.get("metric") == "precomputed":
        X, Q = cdist(X, X), cdist(Q, X)
    kinds = LocalOutlierFactor, neighbors.LocalOutlierFactor
    assert_array_equal(*(kind(**params).fit_predict(X) for kind in kinds))
    found, expected = (kind(novelty=True, **params).fit(X) for kind in kinds)
    assert_allclose(found.negative_outlier_factor_, expected.negative_outlier_factor_)
    assert_allclose(found.decision_function(Q), expected.decision_function(Q))
    assert_array_equal(found.predict(Q), expected.predict(Q))


def test_small_units_change_nothing(rng):
    X = rng.normal(size=(100, 3))
    assert_allclose(*(LocalOutlierFactor().fit(X * unit).negative_outlier_factor_ for unit in (1, 1e-20)), rtol=1e-6)


def test_duplicates_and_too_few_rows_are_named():
    with pytest.warns(UserWarning, match="Duplicate"):
        LocalOutlierFactor(2).fit([[0], [0], [0], [1]])
    with pytest.warns(UserWarning, match="more than the 4 rows"):
        assert LocalOutlierFactor().fit(np.eye(4)).n_neighbors_ == 3


def test_novelty_chooses_the_methods():
    for novelty in (False, True):
        model = LocalOutlierFactor(novelty=novelty)
        assert hasattr(model, "fit_predict") != novelty
        assert {hasattr(model, name) for name in ("predict", "decision_function", "score_samples")} == {novelty}
