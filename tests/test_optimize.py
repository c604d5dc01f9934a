import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.datasets import load_iris

import fastml
from fastml.optimize import check_gradient, cost_function, parameters

X, Y = load_iris(return_X_y=True)
NETWORK = {"hidden_layer_sizes": (), "solver": "lbfgs", "alpha": 1, "tol": 1e-8, "max_iter": 2000}


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (fastml.LinearRegression(), Y),
        (fastml.Ridge(3, fit_intercept=False), Y),
        (fastml.LogisticRegression(class_weight={0: 2}), Y),
        (fastml.PoissonRegressor(alpha=0.1), Y),
        (fastml.TweedieRegressor(power=1.5, alpha=0.1), Y),
        (fastml.LinearSVC(), Y == 1),
        (fastml.MLPClassifier(**NETWORK), Y),
        (fastml.MLPRegressor(**NETWORK), 100 * Y),
    ],
    ids=lambda value: type(value).__name__,
)
def test_the_gradient_is_right_and_vanishes_at_the_fit(model, y, rng):
    weights = rng.uniform(0.5, 2, 150)
    cost, theta = cost_function(model, X, y, weights), parameters(clone(model).fit(X, y, weights))
    assert not hasattr(model, "n_features_in_")
    elsewhere = 0.1 * rng.normal(size=len(theta))
    assert check_gradient(cost, elsewhere) < 1e-7
    assert abs(cost(theta)[1]).max() < 1e-5 * abs(cost(elsewhere)[1]).max()


def test_the_elastic_net_cost_by_hand():
    cost = cost_function(fastml.ElasticNet(2, l1_ratio=0.25), [[1], [2]], [2, 4])
    assert_allclose(np.hstack(cost([0, -1])), [45 / 4 + 0.5 + 0.75, -4.5, -7.5 - 0.5 - 1.5])


def test_a_wrong_gradient_is_caught():
    assert check_gradient(lambda theta: (theta @ theta, 2.1 * theta), [1, 2]) == pytest.approx(0.1 / 4.1)


def test_requests_that_have_no_answer():
    with pytest.raises(ValueError, match="must hold 5 parameters"):
        cost_function(fastml.Ridge(), X, Y)([0, 0])
    with pytest.raises(TypeError, match="KMeans has no"):
        cost_function(fastml.KMeans(), X, Y)
    with pytest.raises(ValueError, match="NaN"):
        cost_function(fastml.Ridge(), X * np.nan, Y)
