"""The figures that the regression exercises of Andrew Ng's course publish."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.preprocessing import PolynomialFeatures

from fastml import LinearRegression, LogisticRegression
from fastml.optimize import cost_function, parameters


def test_every_confirmed_regression_value(data_folder):
    def read(name):
        table = np.loadtxt(data_folder / f"course/{name}.txt", delimiter=",")
        return table[:, :-1], table[:, -1]

    found, profits = {}, read("ex1data1")
    cost = cost_function(LinearRegression(), *profits)
    found["ex1.cost_theta_0_0"], found["ex1.cost_theta_m1_2"] = cost([0, 0])[0], cost([-1, 2])[0]
    found["ex1.gd_theta"] = parameters(LinearRegression(solver="gd", max_iter=1500, tol=0).fit(*profits))

    exams = read("ex2data1")
    model = LogisticRegression(C=np.inf).fit(*exams)
    cost = cost_function(model, *exams)
    found["ex2.cost_zero"], found["ex2.grad_zero"] = cost([0, 0, 0])
    found["ex2.cost_theta_m24_0.2_0.2"], found["ex2.grad_theta_m24_0.2_0.2"] = cost([-24, 0.2, 0.2])
    found["ex2.theta"], found["ex2.cost_opt"] = parameters(model), model.history_[-1]
    found["ex2.prob_45_85"], found["ex2.accuracy"] = model.predict_proba([[45, 85]])[0, 1], model.score(*exams)

    X, y = read("ex2data2")
    X = PolynomialFeatures(6, include_bias=False).fit_transform(X)
    for C, theta, suffix in [(1, np.zeros(28), "zero"), (0.1, np.ones(28), "ones_lambda10")]:
        value, gradient = cost_function(LogisticRegression(C=C), X, y)(theta)
        found[f"ex2reg.cost_{suffix}"], found[f"ex2reg.grad5_{suffix}"] = value, gradient[:5]
    found["ex2reg.accuracy_lambda1"] = LogisticRegression().fit(X, y).score(X, y)

    cost = cost_function(LogisticRegression(C=1 / 3), np.arange(1, 16).reshape(3, 5).T / 10, [1, 0, 1, 0, 1])
    found["ex3.test_cost"], found["ex3.test_grad"] = cost([-2, -1, 1, 2])

    expected = json.loads((data_folder / "course/expected.json").read_text())
    confirmed = {name for name in expected if name[:3] in ("ex1", "ex2", "ex3") and expected[name].get("confirmed")}
    assert set(found) == confirmed - {"ex3.nn_accuracy"}  # a network, which test_gradients.py has
    for name, value in found.items():
        assert_allclose(value, expected[name]["published"], atol=expected[name]["atol"], rtol=0, err_msg=name)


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
