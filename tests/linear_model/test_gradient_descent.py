import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastml import LinearRegression, LogisticRegression
from fastml.optimize import parameters


def test_gradient_descent_takes_the_textbook_steps(rng):
    X, y = rng.normal(size=(40, 2)) + 1, rng.normal(size=40)
    Z, theta, costs = np.column_stack([np.ones(40), X]), np.zeros(3), []
    for _ in range(25):
        theta = theta - 0.1 * Z.T @ (Z @ theta - y) / 40
        costs.append(((Z @ theta - y) ** 2).mean() / 2)
    model = LinearRegression(solver="gd", learning_rate=0.1, max_iter=25, tol=0).fit(X, y)
    assert_allclose(parameters(model), theta)
    assert_allclose(model.history_, costs)


@pytest.mark.parametrize("kind", [LinearRegression, LogisticRegression])
def test_a_rate_that_is_too_high_is_an_error(kind, rng):
    with pytest.raises(ValueError, match=r"diverged.*Lower learning_rate=0\.01, or scale the features"):
        kind(solver="gd").fit(1000 * rng.normal(size=(50, 2)), np.arange(50) % 2)
