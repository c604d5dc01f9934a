import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import config_context
from sklearn import linear_model as peer
from sklearn.metrics import get_scorer
from sklearn.model_selection import GroupKFold

from fastml import Ridge, RidgeCV

ALPHAS = [0.01, 1, 30, 1000]


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("columns", "unit"), [(5, 1), (5, 1e9), (22, 1), (40, 1), (40, 1e7)])
def test_the_closed_form_equals_refitting_without_each_row(columns, unit, intercept, rng):
    X, y, weights = rng.normal(size=(25, columns)), rng.normal(size=25), rng.uniform(0.5, 3, 25)
    X[:, 0], weights[3] = unit * (X[:, 0] + 5), 0
    model = RidgeCV(ALPHAS, fit_intercept=intercept, scoring="r2", store_cv_results=True).fit(X, y, weights)
    for row in range(25):
        fits = [Ridge(alpha, fit_intercept=intercept).fit(X, y, weights * (np.arange(25) != row)) for alpha in ALPHAS]
        assert_allclose(model.cv_results_[row], [fit.predict(X[[row]])[0] for fit in fits], atol=1e-6)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(90, 12), (30, 70)])
@pytest.mark.parametrize(
    "params",
    [
        {"store_cv_results": True},
        {"alpha_per_target": True},
        {"scoring": "neg_mean_absolute_error", "alpha_per_target": True},
        {"scoring": "r2"},
        {"cv": 3},
    ],
    ids=str,
)
@pytest.mark.current_peer
def test_agrees_with_scikit_learn(params, shape, storage, rng):
    X, weights = rng.normal(size=shape), rng.uniform(0.5, 2, shape[0])
    Y = X[:, :2] + rng.normal(size=(shape[0], 2)) * [0.01, 3]
    model, expected = RidgeCV(ALPHAS, **params).fit(storage(X), Y, weights), peer.RidgeCV(ALPHAS, **params)
    expected.fit(X, Y, weights)
    for name in ["alpha_", "best_score_", "coef_", "intercept_", *["cv_results_"] * ("store_cv_results" in params)]:
        assert_allclose(getattr(model, name), getattr(expected, name), rtol=1e-6, atol=1e-10, err_msg=name)


@pytest.mark.parametrize("params", [{"alphas": [0, 1]}, {"alphas": []}, {"cv": 3, "alpha_per_target": True}], ids=str)
def test_impossible_requests(params):
    with pytest.raises(ValueError, match="alpha"):
        RidgeCV(**params).fit(np.eye(6), np.arange(6))


def test_a_wide_sparse_matrix_with_timestamps(rng):
    X, y = rng.normal(size=(100, 300)) * (rng.random((100, 300)) < 0.05), rng.normal(size=100)
    X[:, 0] = np.round(64 * rng.normal(size=100)) / 64
    expected = peer.RidgeCV(ALPHAS, store_cv_results=True).fit(X, y).cv_results_
    X[:, 0] += 1.7e9
    assert_allclose(RidgeCV(ALPHAS, store_cv_results=True).fit(sparse.csr_array(X), y).cv_results_, expected, atol=1e-6)


def test_a_tiny_penalty_leaves_the_others_alone(rng):
    X, y = np.hstack([rng.normal(size=(60, 5)), np.eye(3)[np.arange(60) % 3]]), rng.normal(size=60)
    expected = peer.RidgeCV([1, 100], store_cv_results=True).fit(X, y).cv_results_
    assert_allclose(RidgeCV([1e-14, 1, 100], store_cv_results=True).fit(X, y).cv_results_[:, 1:], expected)


@pytest.mark.parametrize("routing", [False, True])
def test_groups_reach_the_splitter(routing, rng):
    X, y, groups = rng.normal(size=(60, 3)), rng.normal(size=60), np.arange(60) % 6
    expected = peer.RidgeCV(ALPHAS, cv=list(GroupKFold(3).split(X, y, groups))).fit(X, y)
    with config_context(enable_metadata_routing=routing):
        model = RidgeCV(ALPHAS, cv=GroupKFold(3)).fit(X, y, groups=groups)
        with pytest.raises((ValueError, TypeError), match="groups"):
            RidgeCV().fit(X, y, groups=groups)
    assert_allclose(model.best_score_, expected.best_score_)


@pytest.mark.parametrize("cv", [None, 4])
def test_a_run_of_zero_weights_is_absent(cv, rng):
    X, y = rng.normal(size=(100, 3)), rng.normal(size=100)
    model, expected = RidgeCV(ALPHAS, cv=cv).fit(X, y, np.arange(100) >= 40), peer.RidgeCV(ALPHAS, cv=cv)
    expected.fit(X[40:], y[40:])
    assert_allclose([model.best_score_, *model.coef_], [expected.best_score_, *expected.coef_])


def test_a_scorer_may_decline_the_weights(rng):
    X, y, weights = rng.normal(size=(30, 3)), rng.normal(size=30), rng.uniform(0.1, 5, 30)
    with config_context(enable_metadata_routing=True):
        scorer = get_scorer("neg_mean_absolute_error").set_score_request(sample_weight=False)
        model = RidgeCV([1], scoring=scorer, store_cv_results=True).fit(X, y, weights)
    assert_allclose(model.best_score_, -abs(model.cv_results_[:, 0] - y).mean())


@pytest.mark.filterwarnings("ignore:R.2 score is not well-defined")
def test_folds_that_cannot_be_scored_are_refused(rng):
    with pytest.raises(ValueError, match="undefined"):
        RidgeCV(cv=6).fit(rng.normal(size=(6, 2)), rng.normal(size=6))
