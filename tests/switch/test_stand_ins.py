"""The stand-ins work without the switch being on, so these tests leave scikit-learn's names alone."""

import copy
import inspect
import pickle

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import clone
from sklearn.datasets import load_wine
from sklearn.exceptions import NotFittedError
from sklearn.preprocessing import scale
from sklearn.utils.validation import check_is_fitted

import fastml
from fastml import switch
from fastml.switch._names import replacements

RAW, y = load_wine(return_X_y=True)
X = scale(RAW)


def ran_in_fastml(model):
    return isinstance(model._model, model._ours)


def test_every_stand_in_has_the_name_and_signature_of_its_original():
    assert len(replacements()) > 70
    for theirs, stand_in in replacements().items():
        assert getattr(switch, theirs.__name__) is stand_in
        assert list(inspect.signature(stand_in).parameters) == list(inspect.signature(theirs).parameters)
        assert pickle.loads(pickle.dumps(stand_in)) is stand_in


def test_a_fit_runs_in_fastml_and_looks_like_scikit_learns():
    model = switch.Ridge(alpha=3)
    with pytest.raises(NotFittedError):
        check_is_fitted(model)
    peer = sklearn.linear_model.Ridge(alpha=3).fit(X, y)
    assert model.fit(X, y) is model
    assert ran_in_fastml(model)
    check_is_fitted(model)
    assert (repr(model), model.get_params()) == (repr(peer), peer.get_params())
    assert isinstance(model, type(peer))
    assert isinstance(peer, type(model))
    assert "coef_" in dir(model)
    assert_allclose(model.coef_, peer.coef_)
    assert not hasattr(clone(model), "coef_")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_scikit_learns_defaults_apply():
    uneven = RAW * np.logspace(-6, 2, RAW.shape[1])
    expected = sklearn.naive_bayes.GaussianNB().fit(uneven, y).var_
    assert_allclose(switch.GaussianNB().fit(uneven, y).var_, expected)
    assert not np.allclose(fastml.GaussianNB().fit(uneven, y).var_, expected)
    few = np.where(np.arange(len(y)) % 5, -1, y)
    expected = sklearn.semi_supervised.LabelSpreading().fit(X / 5, few).label_distributions_
    assert_allclose(switch.LabelSpreading().fit(X / 5, few).label_distributions_, expected, atol=1e-3)


def test_an_unsupported_input_runs_in_scikit_learn_and_a_refit_chooses_again():
    weights = np.r_[-0.5, np.ones(len(y) - 1)]
    model = switch.GaussianNB().fit(X, y)
    model.fit(X, y, sample_weight=weights)
    assert not ran_in_fastml(model)
    assert_array_equal(model.predict_proba(X), sklearn.naive_bayes.GaussianNB().fit(X, y, weights).predict_proba(X))
    assert ran_in_fastml(model.fit(X, y))
    assert_allclose(model.theta_[0], X[y == 0].mean(axis=0))


def test_a_parameter_that_neither_takes_gets_scikit_learns_error():
    with pytest.raises(ValueError, match="The 'C' parameter of SVC"):
        switch.SVC(C=-1).fit(X, y)


def test_no_other_error_falls_back(monkeypatch):
    def fail(self, X, y):
        raise ValueError("a fault")

    monkeypatch.setattr(fastml.Ridge, "fit", fail)
    with pytest.raises(ValueError, match="a fault"):
        switch.Ridge().fit(X, y)


def test_a_stream_stays_where_it_began():
    negative = np.r_[-0.5, np.ones(len(y) - 1)]
    ours = switch.GaussianNB().partial_fit(X[::2], y[::2], [0, 1, 2]).partial_fit(X[1::2], y[1::2])
    assert ran_in_fastml(ours)
    assert_allclose(ours.theta_[0], X[y == 0].mean(axis=0))
    with pytest.raises(fastml.UnsupportedError):
        ours.partial_fit(X, y, sample_weight=negative)
    theirs = switch.GaussianNB().partial_fit(X, y, [0, 1, 2], negative).partial_fit(X, y)
    assert not ran_in_fastml(theirs)
    assert theirs.class_count_.sum() == 2 * len(y) - 1.5


def test_a_warm_start_goes_on():
    forest = switch.RandomForestClassifier(3, warm_start=True, random_state=0).fit(X, y)
    first = forest.estimators_[0].tree_.threshold
    forest.set_params(n_estimators=5, random_state=1).fit(X, y)
    assert len(forest.estimators_) == 5
    assert_array_equal(forest.estimators_[0].tree_.threshold, first)


def test_a_subclass_is_scikit_learns():
    class Shifted(switch.LinearRegression):
        def predict(self, X):
            return super().predict(X) + 1

    model = Shifted().fit(X, y)
    assert not ran_in_fastml(model)
    assert not isinstance(switch.LinearRegression(), Shifted)
    assert_allclose(model.predict(X).mean(), y.mean() + 1)


def test_settings_and_fitted_attributes_reach_the_model_but_not_a_copy():
    model = switch.LinearRegression().fit(X, y)
    before = copy.copy(model)
    model.coef_ = np.zeros(X.shape[1])
    assert_allclose(model.predict(X), y.mean())
    assert before.score(X, y) > 0.8
    del model.coef_
    assert not hasattr(model, "coef_")
    neighbours = switch.KNeighborsClassifier().fit(X, y).set_params(n_neighbors=2)
    assert neighbours.kneighbors(X)[1].shape == (len(X), 2)


def test_methods_exist_when_scikit_learns_do():
    assert not hasattr(switch.SGDClassifier().fit(X, y), "predict_proba")
    assert switch.SGDClassifier("modified_huber").fit(X, y).predict_proba(X).shape == (len(X), 3)
    assert not hasattr(switch.SVC().fit(X, y), "coef_")


def test_trees_can_be_printed_by_scikit_learn():
    tree = switch.RandomForestClassifier(2, bootstrap=False).fit([[0], [2]], [0, 1]).estimators_[0]
    assert "feature_0 <= 1.00" in sklearn.tree.export_text(tree)


def test_partial_dependence_keeps_its_scale():
    model = switch.HistGradientBoostingClassifier(max_iter=5).fit(X, y == 0)
    found = switch.partial_dependence(model, X, [12], grid_resolution=3)
    moved = [np.c_[X[:, :12], np.full(len(X), value)] for value in found.grid_values[0]]
    assert_allclose(found.average[0], [model.decision_function(rows).mean() for rows in moved])


@pytest.mark.parametrize(
    ("name", "grid"),
    [("SVC", {"C": [0.1, 10]}), ("GaussianNB", {"var_smoothing": [1e-9, 1]}), ("KNeighborsClassifier", {"p": [1, 2]})],
)
def test_a_search_shares_the_work_of_stand_ins(name, grid, monkeypatch):
    stand_in = getattr(switch, name)
    expected = sklearn.model_selection.GridSearchCV(stand_in._theirs(), grid).fit(X, y)
    monkeypatch.setattr(stand_in, "fit", lambda *_: pytest.fail("a candidate was fitted alone"))
    found = switch.GridSearchCV(stand_in(), grid, refit=False, error_score="raise").fit(X, y)
    assert_allclose(found.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"])


def test_a_learning_curve_goes_on_from_smaller_fits(monkeypatch):
    options = {"train_sizes": [0.5, 0.7, 1], "shuffle": True, "random_state": 0, "scoring": "neg_log_loss"}
    rows = np.random.default_rng(0).normal(size=(6000, 20))
    labels = rows[:, 0] > np.random.default_rng(1).normal(size=6000)
    expected = fastml.model_selection.learning_curve(fastml.LogisticRegression(), rows, labels, cv=2, **options)
    monkeypatch.setattr(switch.LogisticRegression, "_fit_together", lambda *_: pytest.fail("it started afresh"))
    found = switch.learning_curve(switch.LogisticRegression(), rows, labels, cv=2, **options)
    assert_allclose(found[2], expected[2], rtol=1e-9)


def test_a_forests_trees_are_made_once():
    forest = switch.RandomForestRegressor(2).fit(X, y)
    assert forest.estimators_[0] is forest.estimators_[0]


def test_only_real_callbacks_send_a_pipelines_step_to_scikit_learn():
    callback = pytest.importorskip("sklearn.callback")
    model = switch.LogisticRegression()
    assert ran_in_fastml(sklearn.pipeline.make_pipeline(model).fit(X, y)[-1])
    assert not ran_in_fastml(model.set_callbacks(callback.ScoringMonitor(scoring="accuracy")).fit(X, y))


def test_a_scripts_own_attributes_are_stored():
    pipeline = switch.make_pipeline(switch.StandardScaler())
    pipeline.version = 2
    assert pickle.loads(pickle.dumps(pipeline)).version == 2


def test_a_pruning_path_needs_no_fit_and_leaves_none():
    tree = switch.DecisionTreeRegressor()
    assert_allclose(tree.cost_complexity_pruning_path([[0], [1]], [0, 2]).ccp_alphas, [0, 1])
    assert not hasattr(tree, "tree_")


def test_bagging_fits_its_trees_in_fastml():
    bagging = sklearn.ensemble.BaggingClassifier(switch.DecisionTreeClassifier(), 3, random_state=0).fit(X, y)
    assert all(map(ran_in_fastml, bagging.estimators_))
    assert bagging.score(X, y) > 0.9


def test_unseeded_stand_ins_repeat_in_a_search():
    def scores():
        np.random.seed(0)  # noqa: NPY002
        return switch.cross_val_score(switch.ExtraTreesRegressor(2), X, y)

    with fastml.config(n_threads=1):
        expected = scores()
    with fastml.config(n_threads=2):
        assert_array_equal(scores(), expected)


def test_a_function_of_sparse_rows_gets_sparse_rows():
    rows = sparse.csr_matrix(np.eye(4) * [1, 2, 3, 4])
    search = switch.NearestNeighbors(n_neighbors=2, metric=lambda a, b: abs((a - b).data).sum()).fit(rows)
    assert_allclose(search.kneighbors(rows)[0][:, 1], [3, 3, 4, 5])
    ridge = switch.KernelRidge(kernel=lambda a, b: a.multiply(b).sum()).fit(rows, np.ones(4))
    assert_allclose(ridge.dual_coef_, [1 / 2, 1 / 5, 1 / 10, 1 / 17])
    assert ran_in_fastml(switch.NearestNeighbors(metric=lambda a, b: abs(a - b).sum()).fit(X))
