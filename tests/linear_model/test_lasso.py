import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model as peer

from fastml import ElasticNet, Lasso, LinearRegression, linear_model
from fastml._solvers.glm import elastic_net, screening

TIGHT = {"tol": 1e-12, "max_iter": 1_000_000}


def draw(rng, n, d):
    X = rng.normal(size=(n, d)) + 0.5 * rng.normal(size=(n, 1)) + 2
    return X, X[:, :5] @ [3, -2, 1, 0.5, -0.5] + rng.normal(size=n)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(200, 20), (60, 500), (400, 300)])
@pytest.mark.parametrize(
    "params",
    [{"l1_ratio": 1}, {"l1_ratio": 0.3}, {"l1_ratio": 1, "positive": True}, {"fit_intercept": False}],
    ids=str,
)
def test_agrees_with_scikit_learn(params, shape, storage, rng):
    (X, y), weights = draw(rng, *shape), rng.integers(3, size=shape[0])
    X -= 1.7 * ("fit_intercept" in params)  # without an intercept, scikit-learn crawls along the columns' common mean
    model = ElasticNet(0.05, **params).fit(storage(X), y, weights)
    expected = peer.ElasticNet(0.05, **params, **TIGHT).fit(X, y, weights)
    assert_allclose(model.coef_, expected.coef_, atol=1e-6)
    assert_allclose(model.intercept_, expected.intercept_, atol=1e-5)
    assert np.count_nonzero(model.coef_) == np.count_nonzero(expected.coef_)
    assert 0 <= model.dual_gap_ < 1e-7


def test_orthogonal_columns_are_soft_thresholded(rng):
    X, Y = 10 * np.linalg.qr(rng.normal(size=(100, 8)))[0], rng.normal(size=(100, 2))
    plain = Y.T @ X / 100
    assert_allclose(
        Lasso(0.1, fit_intercept=False).fit(X, Y).coef_, np.sign(plain) * (abs(plain) - 0.1).clip(0), atol=1e-12
    )


@pytest.mark.parametrize("closeness", [0.02, 1e-4])
def test_strongly_correlated_columns_beside_an_offset(closeness, rng):
    X = 100 * (rng.normal(size=(300, 1)) + closeness * rng.normal(size=(300, 3)))
    y, signs, Z = X @ [300, -200, 100] + rng.normal(size=300), np.array([1, -1, 1]), X - X.mean(axis=0)
    expected = np.linalg.solve(Z.T @ Z, Z.T @ y - 300 * 1e-3 * signs)
    assert_allclose(Lasso(1e-3).fit(X + 1e6, y).coef_, expected, rtol=1e-4)


def test_the_extremes_of_the_penalty(rng):
    X, y = draw(rng, 100, 8)
    assert_allclose(Lasso(0).fit(X, y).coef_, LinearRegression().fit(X, y).coef_)
    assert_allclose(ElasticNet(0.1, l1_ratio=0).fit(X, y).coef_, peer.Ridge(10).fit(X, y).coef_)
    assert_allclose(Lasso(1e3).fit(X, y).predict(X), y.mean())


def test_a_tiny_penalty_on_wide_data_with_repeated_columns(rng):
    X, y = draw(rng, 40, 300)
    X[:, 100:200] = X[:, :100]
    model = Lasso(1e-5).fit(X, y)
    assert abs((y - model.predict(X)) @ X / 40).max() < 1.001e-5
    assert model.dual_gap_ < 1e-4 * model.history_[-1]


def test_the_duality_gap_bounds_an_early_stop(rng):
    X, y = draw(rng, 100, 2000)
    with pytest.warns(UserWarning, match="had not converged"):
        early = Lasso(0.01, max_iter=1).fit(X, y)
    assert early.dual_gap_ >= early.history_[-1] - Lasso(0.01).fit(X, y).history_[-1] > 0


@pytest.mark.parametrize("shape", [(100, 15), (40, 90)])
@pytest.mark.parametrize("name", ["lasso_path", "enet_path"])
def test_paths_agree_with_scikit_learn(name, shape, rng):
    X, y = draw(rng, *shape)
    alphas, coefs, gaps = getattr(linear_model, name)(X, y, alphas=12, eps=0.01)
    assert_allclose(alphas[0] * (1 if name == "lasso_path" else 0.5), abs(y @ X).max() / len(y))
    assert_allclose(coefs, getattr(peer, name)(X, y, alphas=alphas, **TIGHT)[1], atol=1e-6)
    assert gaps.max() < 1e-6


@pytest.mark.parametrize("storage", [np.asarray, np.float32, sparse.csr_array])
@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize(
    ("shape", "l1_ratio"),
    [((300, 120), 1), ((300, 120), 0.5), ((60, 900), 1), ((60, 900), 0.2), ((60, 4500), 0.2)],
    ids=["gram", "gram-net", "screened", "dual", "screened-then-dual"],
)
def test_a_path_meets_the_optimality_conditions_without_newton(shape, l1_ratio, positive, storage, rng, monkeypatch):
    X, y = draw(rng, *shape)
    X = np.float32(X - 2).astype(float)
    X[:, 20:40] = X[:, :20]
    X[:, 40] = 0
    monkeypatch.delattr(elastic_net, "solve")
    alphas, W, gaps = linear_model.enet_path(storage(X), y, l1_ratio=l1_ratio, alphas=25, positive=positive)
    pulls = (X.T @ (y[:, None] - X @ W) / len(y) / alphas - (1 - l1_ratio) * W) / l1_ratio
    assert_allclose(pulls[W != 0], np.sign(W[W != 0]), atol=1e-6)
    assert (pulls if positive else abs(pulls)).max() < 1 + 1e-6
    assert (W.min() == 0) == positive
    assert gaps.max() < 1e-7


def test_one_net_on_few_rows_is_solved_on_the_dual(rng, monkeypatch):
    X, y = draw(rng, 50, 400)
    monkeypatch.delattr(elastic_net, "solve")
    assert_allclose(ElasticNet(0.05).fit(X, y).coef_, peer.ElasticNet(0.05, **TIGHT).fit(X, y).coef_, atol=1e-7)


def draw_words(rng):
    """Counts of common and rare words, with repeated columns and empty ones."""
    n, d, length = 700, 900, 12
    words = rng.zipf(1.2, n * length) % (d - 60)
    X = sparse.csr_array((np.ones(n * length), (np.arange(n).repeat(length), words)), (n, d - 50))
    X = sparse.hstack([X, X[:, 100:150]], format="csr")
    return X, X @ (rng.normal(1, 1, d) * (rng.random(d) < 0.5)) + rng.normal(size=n) - 30


@pytest.fixture
def iteration_only(monkeypatch):
    """Only small working sets may be factorised."""
    monkeypatch.delattr(elastic_net, "solve")
    monkeypatch.delattr(elastic_net.Path, "_follow_wide")
    monkeypatch.setattr(screening, "MOST_UNKNOWNS", screening.SPARSE_SIDE)


@pytest.mark.usefixtures("iteration_only")
@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("l1_ratio", [1, 0.3])
def test_a_path_over_words_meets_the_optimality_conditions(l1_ratio, positive, rng):
    X, y = draw_words(rng)
    y += 30
    alphas, W, gaps = linear_model.enet_path(
        X, y, l1_ratio=l1_ratio, alphas=np.geomspace(1, 3e-3, 20), positive=positive
    )
    pulls = (X.T @ (y[:, None] - X @ W) / len(y) / alphas - (1 - l1_ratio) * W) / l1_ratio
    assert np.count_nonzero(W[:, -1]) > 100
    assert_allclose(pulls[W != 0], np.sign(W[W != 0]), atol=1e-6)
    assert (pulls if positive else abs(pulls)).max() < 1 + 1e-6
    assert (W.min() == 0) == positive
    assert gaps.max() < 1e-8


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("params", [{"l1_ratio": 1}, {"positive": True}, {"penalty_factor": np.arange(900) % 40 / 20}])
def test_one_fit_to_words_agrees_with_that_to_their_dense_copy(params, dtype, rng, request):
    (X, y), weights = draw_words(rng), rng.integers(3, size=700)
    expected = ElasticNet(0.004, **params).fit(X.toarray(), y, weights)
    request.getfixturevalue("iteration_only")
    model = ElasticNet(0.004, **params).fit(X.astype(dtype), y, weights)
    assert_allclose(model.predict(X)[weights > 0], expected.predict(X)[weights > 0], atol=1e-5)
    assert_allclose(model.history_, expected.history_[-1:], rtol=1e-10)


@pytest.mark.parametrize("limit", ["MOST_PRODUCTS", "MOST_OFFSET"])
def test_words_that_iteration_cannot_take_are_factorised(limit, rng, monkeypatch):
    X, y = draw_words(rng)
    expected = ElasticNet(0.004).fit(X, y)
    monkeypatch.setattr(screening, limit, 0)
    assert_allclose(ElasticNet(0.004).fit(X, y).coef_, expected.coef_, atol=1e-6)


def test_words_only_in_rows_without_weight_get_no_coefficients(rng):
    X, y = draw_words(rng)
    has_words = np.arange(700) < 600
    X = sparse.diags_array(has_words, dtype=float) @ X
    model = ElasticNet(0.004, fit_intercept=False, warm_start=True).fit(X, y)
    assert np.count_nonzero(model.coef_) > screening.SPARSE_SIDE
    assert not model.fit(X, y, ~has_words).coef_.any()


def test_infinity_among_words_is_named_by_its_own_column(rng):
    X, y = draw_words(rng)
    X = X.tolil()
    X[0, 845] = np.inf
    with pytest.raises(ValueError, match="row 0, column 845"):
        Lasso(0.004).fit(X, y, np.arange(700) > 0)


def test_a_timestamp_among_words_counts_by_its_spread(rng):
    X, y = draw_words(rng)
    days = rng.normal(size=(700, 1))
    near, far = (ElasticNet(0.004).fit(sparse.hstack([X, days + start]), y + days[:, 0]) for start in (0, 1e7))
    assert_allclose(far.coef_, near.coef_, atol=1e-6)


@pytest.mark.parametrize("shape", [(4000, 20), (50, 1500)])
def test_columns_that_are_read_where_they_lie_give_the_same_answers(shape, rng):
    X, y = draw(rng, *shape)
    by_columns = np.asfortranarray(X)
    assert_allclose(linear_model.enet_path(by_columns, y, alphas=4)[1], linear_model.enet_path(X, y, alphas=4)[1])
    for alpha in (0.1, 0):
        assert_allclose(Lasso(alpha).fit(by_columns, y).predict(X), Lasso(alpha).fit(X, y).predict(X))


def test_a_path_goes_on_where_the_moments_cannot(rng):
    X = rng.normal(size=(50, 4))
    w = np.array([3.0, -2, 1, 0.5])
    alphas = np.array([1e-2, 1e-12, 0])
    _, W, _, steps = linear_model.lasso_path(X, X @ w, alphas=alphas, return_n_iter=True)
    assert_allclose(W, w[:, None] - np.outer(np.linalg.solve(X.T @ X / 50, np.sign(w)), alphas), rtol=1e-13)
    assert len(steps) == 3


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("name", "params"), [("LassoCV", {}), ("ElasticNetCV", {"l1_ratio": [0.3, 0.9]})])
def test_cross_validation_agrees_with_scikit_learn(name, params, storage, rng):
    (X, y), weights = draw(rng, 90, 30), rng.uniform(0.5, 2, 90)
    model = getattr(linear_model, name)(cv=3, **params).fit(storage(X), y, weights)
    expected = getattr(peer, name)(cv=3, **params, **TIGHT).fit(X, y, weights)
    for attribute in ["alphas_", "mse_path_", "alpha_", "coef_", "intercept_"]:
        assert_allclose(getattr(model, attribute), getattr(expected, attribute), atol=1e-5, err_msg=attribute)


@pytest.mark.parametrize("d", [8, 400])
def test_a_column_that_dominates_the_target_hides_no_other(d, rng):
    X, y = draw(rng, 300, d)
    expected = peer.Lasso(0.1, **TIGHT).fit(X * [1e3, *[1] * (d - 1)], y)
    X[:, 0] *= 1e8
    model = Lasso(0.1).fit(X, y + X[:, 0])
    assert_allclose(model.coef_[1:], expected.coef_[1:], atol=1e-3)
    assert_allclose(
        model.history_[-1], np.mean((model.predict(X) - y - X[:, 0]) ** 2) / 2 + 0.1 * abs(model.coef_).sum(), rtol=1e-4
    )
