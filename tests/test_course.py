"""Every confirmed figure that the eight exercises of Andrew Ng's course publish, through the public API."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.io import loadmat
from sklearn.metrics import f1_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import fastml
from fastml import LinearRegression, LogisticRegression, MeanNormalizer, MLPClassifier, Ridge
from fastml.diagnostics import diagnose
from fastml.metrics.pairwise import euclidean_distances, rbf_kernel
from fastml.optimize import cost_function, parameters


def ex1(read):
    data = read("ex1data1.txt")
    cost = cost_function(LinearRegression(), *data)
    yield "ex1.cost_theta_0_0", cost([0, 0])[0]
    yield "ex1.cost_theta_m1_2", cost([-1, 2])[0]
    yield "ex1.gd_theta", parameters(LinearRegression(solver="gd", max_iter=1500, tol=0).fit(*data))


def ex2(read):
    exams = read("ex2data1.txt")
    model = LogisticRegression(C=np.inf).fit(*exams)
    for name, theta in [("zero", [0, 0, 0]), ("theta_m24_0.2_0.2", [-24, 0.2, 0.2])]:
        yield from zip([f"ex2.cost_{name}", f"ex2.grad_{name}"], cost_function(model, *exams)(theta), strict=True)
    yield "ex2.theta", parameters(model)
    yield "ex2.cost_opt", model.history_[-1]
    yield "ex2.prob_45_85", model.predict_proba([[45, 85]])[0, 1]
    yield "ex2.accuracy", model.score(*exams)

    X, y = read("ex2data2.txt")
    X = PolynomialFeatures(6, include_bias=False).fit_transform(X)
    for C, theta, name in [(1, np.zeros(28), "zero"), (0.1, np.ones(28), "ones_lambda10")]:
        value, gradient = cost_function(LogisticRegression(C=C), X, y)(theta)
        yield f"ex2reg.cost_{name}", value
        yield f"ex2reg.grad5_{name}", gradient[:5]
    yield "ex2reg.accuracy_lambda1", LogisticRegression().fit(X, y).score(X, y)


def network(weights, **params):
    layers = weights["Theta1"], weights["Theta2"]
    return MLPClassifier.from_weights(
        [theta[:, 1:].T for theta in layers], [theta[:, 0] for theta in layers], activation="logistic", **params
    )


def ex3(read):
    cost = cost_function(LogisticRegression(C=1 / 3), np.arange(1, 16).reshape(3, 5).T / 10, [1, 0, 1, 0, 1])
    yield from zip(["ex3.test_cost", "ex3.test_grad"], cost([-2, -1, 1, 2]), strict=True)
    digits = read("ex3data1_rebuilt.mat")
    yield "ex3.nn_accuracy", network(read("ex3weights.mat"), classes=range(1, 11)).score(digits["X"], digits["y"])


def ex4(read):
    digits = read("ex3data1_rebuilt.mat")
    for strength in (0, 1, 3):
        model = network(read("ex4weights.mat"), multilabel=True, alpha=strength)
        cost = cost_function(model, digits["X"], digits["y"] == np.arange(1, 11))
        yield f"ex4.cost_lambda{strength}", cost(parameters(model))[0]


def ex5(read):
    data = read("ex5data1.mat")
    train, held, test = ((data[f"X{part}"], data[f"y{part}"].ravel()) for part in ("", "val", "test"))
    yield from zip(
        ["ex5.cost_ones_lambda1", "ex5.grad_ones_lambda1"], cost_function(Ridge(1), *train)([1, 1]), strict=True
    )
    model = make_pipeline(PolynomialFeatures(8, include_bias=False), MeanNormalizer("std", ddof=1), Ridge())
    strengths = [0, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10]
    best = diagnose(
        model, *train, validation=held, param_name="ridge__alpha", param_range=strengths
    ).validation_curve.best
    yield "ex5.best_lambda", best
    yield (
        "ex5.test_error_lambda3",
        np.mean((model.set_params(ridge__alpha=3).fit(*train).predict(test[0]) - test[1]) ** 2) / 2,
    )


def ex6(read):
    yield "ex6.gaussian_kernel", rbf_kernel([[1, 2, 1]], [[0, 4, -1]], gamma=1 / 8)[0, 0]
    (X, y), spam = (read("ex6data1.mat")[key] for key in "Xy"), read("spamTrain.mat")
    for C in (1, 100):
        yield (
            f"ex6.data1_errors_C{C}",
            np.sum(fastml.SVC(kernel="linear", C=C).fit(X, y.ravel()).predict(X) != y.ravel()),
        )
    spam = spam["X"], spam["y"].ravel()
    yield "ex6.spam_train_accuracy", fastml.SVC(kernel="linear", C=0.1).fit(*spam).score(*spam)


def ex7(read):
    X, start = read("ex7data2.mat")["X"], [[3, 3], [6, 2], [8, 5]]
    yield "ex7.first3_assignments_1based", euclidean_distances(X[:3], start).argmin(axis=1) + 1
    yield "ex7.centroids_1step", fastml.KMeans(3, init=start, tol=0, max_iter=1).fit(X).cluster_centers_
    X = MeanNormalizer("std", ddof=1).fit_transform(read("ex7data1.mat")["X"])
    model = fastml.PCA(1).fit(X)
    yield "ex7.pca_u1", -model.components_[0]  # a component's sign is arbitrary
    yield "ex7.pca_z1", -model.transform(X)[0, 0]
    yield "ex7.pca_recovered1", model.inverse_transform(model.transform(X))[0]


def ex8(read):
    for name in ("data1", "data2"):
        data = read(f"ex8{name}.mat")
        model = fastml.GaussianAnomalyDetector().fit(data["X"])
        densities, anomalous = np.exp(model.score_samples(data["Xval"])), data["yval"].ravel() == 1
        grid = np.linspace(densities.min(), densities.max(), 1001)  # the course's search; select_threshold is exact
        flagged = densities < grid[:, None]
        epsilon = grid[(flagged[:, anomalous].sum(axis=1) / (flagged.sum(axis=1) + anomalous.sum())).argmax()]
        yield f"ex8.{name}_epsilon", epsilon
        yield f"ex8.{name}_f1", f1_score(anomalous, densities < epsilon)
    yield "ex8.data2_outliers", np.sum(model.score_samples(data["X"]) < np.log(epsilon))


@pytest.mark.parametrize("exercise", [ex1, ex2, ex3, ex4, ex5, ex6, ex7, ex8])
def test_every_confirmed_value(exercise, data_folder):
    def read(name):
        if name.endswith(".mat"):
            return loadmat(data_folder / "course" / name)
        table = np.loadtxt(data_folder / "course" / name, delimiter=",")
        return table[:, :-1], table[:, -1]

    found, expected = dict(exercise(read)), json.loads((data_folder / "course/expected.json").read_text())
    assert set(found) == {
        name for name in expected if name[:3] == exercise.__name__ and expected[name].get("confirmed")
    }
    for name, value in found.items():
        assert_allclose(value, expected[name]["published"], atol=expected[name]["atol"], rtol=0, err_msg=name)
