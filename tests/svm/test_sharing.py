"""The models of a search that share work are those of separate fits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import ParameterGrid

import fastml
from fastml import SVC, SVR, LinearSVC, OneClassSVM
from fastml._solvers import box_qp


def candidates(model, grid):
    return [clone(model).set_params(**params) for params in ParameterGrid(grid)]


def assert_as_separate(model, grid, method, X, y, atol, **params):
    shared = type(model)._fit_together(candidates(model, grid), X[40:], y[40:], **params)
    coefficients = [one.intercept_.copy() for one in shared]
    answers = type(model)._answer_together(shared, method, X[:40])
    for one, alone, answer in zip(shared, candidates(model, grid), answers, strict=True):
        expected = getattr(alone.fit(X[40:], y[40:], **params), method)(X[:40])
        assert_allclose(answer, expected, atol=atol)
        assert_allclose(getattr(one, method)(X[:40]), expected, atol=atol)
    assert_array_equal([one.intercept_ for one in shared], coefficients)  # the test rows left no trace
    return shared


@pytest.fixture
def table(rng):
    X = rng.normal(size=(341, 16))
    return X + 3, X[:, 0] + X[:, 1] ** 2 + rng.normal(size=341) / 2


@pytest.fixture
def tables_made(monkeypatch):
    made = []
    table = box_qp.BoxQP._table
    monkeypatch.setattr(box_qp.BoxQP, "_table", lambda self, order: made.append(order) or table(self, order))
    return made.__len__


@pytest.mark.parametrize("storage", [np.asarray, np.float32, sparse.csr_array])
@pytest.mark.parametrize("classes", [2, 3])
def test_classifiers(classes, storage, table, tables_made, rng):
    X, y = table
    grid = [{"C": [10, 1e-3, 1], "gamma": [0.01, "scale"]}, {"C": [0.1, 0.01, 0.03], "kernel": ["linear", "poly"]}]
    model = SVC(tol=3e-4, degree=2, decision_function_shape="ovo")
    labels = np.digitize(y, [0, 1.5][: classes - 1])
    weights = rng.integers(3, size=301)
    assert_as_separate(model, grid, "decision_function", storage(X), labels, 1e-2, sample_weight=weights)
    assert tables_made() == 3


@pytest.mark.parametrize(
    ("model", "grid", "method"),
    [
        (SVR(), {"C": [0.1, 1, 10], "epsilon": [0.05, 0.5]}, "predict"),
        (OneClassSVM(), {"nu": [0.05, 0.5, 0.3], "gamma": [0.01, 0.1]}, "decision_function"),
        (OneClassSVM(), {"nu": [0.05, 0.5]}, "predict"),
        (SVC(probability=True, random_state=0), {"C": [0.1, 1, 10]}, "predict_log_proba"),
        (
            SVC(kernel="sigmoid", gamma=0.002, tol=3e-4),
            {"C": [1, 3, 10], "class_weight": [None, {0: 2}]},
            "decision_function",
        ),
        (SVC(kernel=lambda X, Y: X @ Y.T), {"C": [0.01, 0.1]}, "decision_function"),
    ],
)
def test_other_machines(model, grid, method, table):
    X, y = table
    assert_as_separate(model, grid, method, X, y if isinstance(model, SVR) else y > 1, 1e-2)


def test_an_intercept_that_no_free_vector_sets(table):
    X, _ = table
    assert_as_separate(SVC(), {"C": [1e-3, 3e-3, 7e-3]}, "decision_function", X[:340], np.arange(340) % 2, 1e-5)


def test_a_near_start_saves_updates(table):
    X, y = table
    grid = {"C": np.linspace(10, 11, 4)}
    shared = assert_as_separate(SVC(), grid, "decision_function", X, y > 1, 1e-2)
    assert shared[-1].n_iter_ < 0.7 * shared[0].n_iter_


def test_the_table_keeps_to_its_bound(table, tables_made, monkeypatch):
    X, y = table
    monkeypatch.setattr(box_qp, "TABLE_BYTES", 4 * 300**2)
    assert_as_separate(SVC(), {"C": [0.1, 1, 10]}, "decision_function", X, y > 1, 1e-2)
    assert tables_made() == 0


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_the_solver_reads_the_table_rightly_while_it_shrinks(kernel, tables_made, rng):
    X = rng.normal(size=(900, 13))
    y = X[:, 0] + X[:, 1] ** 2 + rng.normal(size=900) / 5 > 1
    with fastml.config(backend="checked"):
        fitted = SVC._fit_together(candidates(SVC(kernel=kernel, coef0=1, gamma=0.02), {"C": [0.1, 30]}), X, y)
    assert [one for one in fitted if isinstance(one, Exception)] == []
    assert tables_made() == 1


def test_a_failure_spoils_no_other(table):
    X, y = table
    models = candidates(SVC(kernel="poly"), {"gamma": [0.01, 1e200, 0.02]})
    _, failed, last = SVC._fit_together(models, X, y > 1)
    assert isinstance(failed, ValueError)
    assert_allclose(last.decision_function(X), clone(last).fit(X, y > 1).decision_function(X), atol=1e-2)
    models = candidates(LinearSVC(), {"penalty": ["l1", "l2"], "loss": ["hinge"]})
    assert [type(one) for one in LinearSVC._fit_together(models, X, y > 1)] == [ValueError, LinearSVC]


@pytest.mark.parametrize("wide", [False, True])
def test_linear_paths(wide, table, rng):
    X = sparse.random_array((341, 3000), density=0.01, rng=rng).tocsr() if wide else table[0]
    grid = {"C": [1, 0.1, 3], "loss": ["hinge", "squared_hinge"]}
    assert_as_separate(LinearSVC(tol=1e-7), grid, "decision_function", X, np.digitize(table[1], [0, 1.5]), 2e-3)


def test_threads_change_no_bit(table):
    X, y = table
    answers = []
    for threads in (1, 3):
        with fastml.config(n_threads=threads):
            models = SVC._fit_together(candidates(SVC(), {"C": [1, 100], "gamma": [0.01, 0.03, 0.1]}), X, y > 1)
            answers.append(list(SVC._answer_together(models, "decision_function", X)))
    assert_array_equal(*answers)


@pytest.mark.parametrize("clearance", [box_qp.CLEARANCE, 0])
def test_float64_on_the_rows_near_the_margin_settles_all_rows(clearance, monkeypatch, rng):
    """Without clearance, rows that were left out come in, and the check must notice."""
    monkeypatch.setattr(box_qp, "CLEARANCE", clearance)
    polished = []
    polish = box_qp.BoxQP._polish
    monkeypatch.setattr(box_qp.BoxQP, "_polish", lambda *args: polished.append(polish(*args)) or polished[-1])
    X = rng.normal(size=(1000, 4))
    signs = np.sign(X[:, 0] + X[:, 1] ** 2 - 1 + rng.normal(size=1000) / 5)
    model = SVC(C=3000, gamma=0.05).fit(X, signs)
    assert [result is not None for result in polished] == [clearance > 0]
    alpha = np.zeros(1000)
    alpha[model.support_] = abs(model.dual_coef_[0])
    margins = signs * model.decision_function(X)
    assert margins[alpha < model.C].min() > 1 - model.tol
    assert margins[alpha > 0].max() < 1 + model.tol


@pytest.mark.parametrize("rows", [40, 46, 58, 76])
def test_an_intercept_that_no_free_coefficient_fixes_is_that_of_a_separate_fit(rows):
    X, y = load_breast_cancer(return_X_y=True)
    X = fastml.StandardScaler().fit_transform(X)[:rows]
    models = candidates(SVC(class_weight="balanced"), {"C": [0.003, 0.01, 0.03]})
    for model in SVC._fit_together(models, X, y[:rows]):
        assert_allclose(model.intercept_, clone(model).fit(X, y[:rows]).intercept_, atol=1e-2)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_linear_fit_that_is_cut_short_gets_no_head_start(table):
    X, y = table
    assert_as_separate(LinearSVC(), {"max_iter": [1000, 1]}, "decision_function", X, y > 1, 1e-6)
