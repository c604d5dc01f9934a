import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from fastml import KMedians


def test_the_fit_is_a_fixed_point_of_both_steps(rng):
    X = rng.standard_t(2, size=(900, 5))
    model = KMedians(6, random_state=0).fit(X)
    distances = cdist(X, model.cluster_centers_, "cityblock")
    assert_array_equal(model.labels_, distances.argmin(axis=1))
    assert_array_equal(model.predict(X), model.labels_)
    assert_array_equal(model.cluster_centers_, [np.median(X[model.labels_ == j], axis=0) for j in range(6)])
    assert_allclose(model.transform(X), distances)
    assert_allclose([model.inertia_, -model.score(X)], distances.min(axis=1).sum())
    assert (np.diff(model.history_) <= 1e-9).all()


def test_weights_equal_repeated_rows(rng):
    X, weights = rng.normal(size=(300, 3)), rng.integers(4, size=300)
    model = KMedians(4, random_state=0).fit(X, sample_weight=weights)
    assert_allclose(model.cluster_centers_, KMedians(4, random_state=0).fit(X.repeat(weights, axis=0)).cluster_centers_)


def test_an_empty_cluster_moves_to_the_worst_served_row():
    model = KMedians(3, init=[[0], [10], [1000]]).fit([[0], [1], [10], [11], [30]])
    assert_allclose(model.cluster_centers_.ravel(), [0.5, 10.5, 30])
