import json
import pickle
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse
from sklearn import linear_model as peer

from fastml import LinearRegression, Ridge
from fastml._solvers.lstsq import normal_equations, penalty_path

NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley", *(f"Wampler{i}" for i in range(1, 6))]
exactly = np.vectorize(Fraction, otypes=[object])


def eliminate(system):
    for j in range(len(system)):
        system[j] /= system[j, j]
        others = np.arange(len(system)) != j
        system[others] -= np.outer(system[others, j], system[j])
    return system[:, -1]


def exact_fit(X, y, alpha=0):
    """[w, b] in rational arithmetic."""
    Z = exactly(np.column_stack([X, np.ones(len(y)), y]).astype(float))
    system = Z[:, :-1].T @ Z
    system[range(X.shape[1]), range(X.shape[1])] += Fraction(alpha)
    return eliminate(system).astype(float)


def least_norm(X, y, weights=None):
    roots = np.sqrt(np.ones(len(y)) if weights is None else weights)
    Z, target = X - np.average(X, 0, weights), y - np.average(y, 0, weights)
    return np.linalg.lstsq(roots[:, None] * Z, roots * target, rcond=1e-10)[0]


def one_hot(rng, n, levels):
    return sparse.hstack(
        [sparse.eye_array(count, format="csr")[rng.permutation(n) % count] for count in levels]
    ).tocsr()


@pytest.mark.parametrize("name", NIST)
def test_nist_certified_values(name, data_folder):
    entry = json.loads((data_folder / "nist/linear/expected.json").read_text())[name]
    table, certified = (
        np.loadtxt(data_folder / f"nist/linear/{name}.dat", skiprows=60),
        np.array(entry["certified"], float),
    )
    X = table[:, 1:] if table.shape[1] > 2 else table[:, 1:] ** np.arange(1, len(certified) + 1 - entry["intercept"])
    model = LinearRegression(fit_intercept=entry["intercept"]).fit(X, table[:, 0])
    found = np.append(model.intercept_, model.coef_)[-len(certified) :]
    assert_allclose(found, certified, rtol=10 ** (0.2 - entry["min_lre"]["exact on float64"]))


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("alpha", [0, 0.5])
@pytest.mark.parametrize("kind", ["units", "timestamps", "powers", "nearly dependent"])
def test_hard_columns_reach_the_exact_answer(kind, alpha, storage, rng):
    Z = rng.normal(size=(300, 3))
    X = {
        "units": Z * [1e9, 1, 1e-9],
        "timestamps": Z + np.array([1.7e9, 0, -1e12]),
        "powers": (Z[:, :1] + 7) ** np.arange(1, 10),
        "nearly dependent": np.column_stack([Z[:, :2], Z[:, :2].sum(axis=1) + 1e-9 * Z[:, 2]]),
    }[kind]
    y = Z.sum(axis=1) + rng.normal(size=300)
    model = Ridge(alpha).fit(storage(X), y)
    assert_allclose(np.append(model.coef_, model.intercept_), exact_fit(X, y, alpha), rtol=1e-11)


@pytest.mark.parametrize("closeness", [1, 1e-2, 1e-4, 1e-7])
def test_a_large_fit_keeps_ten_digits(closeness, rng):
    """Repeating the rows leaves the exact answer alone, and takes the fit past the size that is always refined."""
    X = rng.normal(size=(100, 1)) + closeness * rng.normal(size=(100, 4)) + 50
    y = rng.normal(size=100)
    model = LinearRegression().fit(np.tile(X, (300, 1)), np.tile(y, 300))
    assert_allclose(np.append(model.coef_, model.intercept_), exact_fit(X, y), rtol=1e-10)


def test_float32_rows_are_summed_in_float64(rng):
    X = rng.integers(1000, 9000, (500_000, 2)).astype(np.float32)
    assert_allclose(LinearRegression().fit(X, X @ [2, -3] + 7).intercept_, 7, rtol=1e-6)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("shape", [(80, 30), (30, 80)])
@pytest.mark.parametrize("name", ["LinearRegression", "Ridge"])
def test_weights_and_several_targets_agree_with_scikit_learn(name, shape, intercept, storage, rng):
    X, Y, weights = rng.normal(size=shape) + 1, rng.normal(size=(shape[0], 3)), rng.integers(4, size=shape[0])
    params = {"fit_intercept": intercept} | ({"alpha": np.array([0.1, 3, 0.1])} if name == "Ridge" else {})
    model = globals()[name](**params).fit(storage(X), Y, weights)
    expected = getattr(peer, name)(**params).fit(X.repeat(weights, axis=0), Y.repeat(weights, axis=0))
    assert_allclose(model.coef_, expected.coef_, atol=1e-9)
    assert_allclose(model.intercept_, expected.intercept_, atol=1e-9)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("shape", "rank"), [((200, 8), 8), ((200, 8), 5), ((12, 40), 11), ((12, 40), 4)])
def test_rank_singular_values_and_least_norm(shape, rank, dtype, rng):
    X = rng.normal(size=(shape[0], rank)) @ rng.normal(size=(rank, shape[1])) * rng.uniform(0.1, 10, shape[1])
    X, y = np.column_stack([X, np.full(shape[0], 0.1)]), rng.normal(size=shape[0])
    model, tolerance = LinearRegression().fit(X.astype(dtype), y), 1e4 * np.finfo(dtype).eps
    assert model.rank_ == rank
    assert_allclose(model.coef_, least_norm(X, y), atol=tolerance)
    assert_allclose(model.singular_, np.linalg.svd(X - X.mean(axis=0))[1], rtol=tolerance, atol=1e-9)


def test_a_full_one_hot_design_beside_extreme_units(rng):
    levels, other, y = one_hot(rng, 300, [4, 3]).toarray(), rng.normal(size=(300, 2)), rng.normal(size=300)
    model = LinearRegression().fit(np.hstack([levels, other * [1e-10, 1e10]]), y)
    assert model.rank_ == 7
    assert_allclose(model.coef_ * [*[1] * 7, 1e-10, 1e10], least_norm(np.hstack([levels, other]), y), atol=1e-12)


@pytest.mark.parametrize("alpha", [0, 1])
def test_wide_data_with_a_column_in_huge_units(alpha, rng):
    X, y = rng.normal(size=(8, 20)) * [1e13, *[1] * 19], rng.normal(size=8)
    Z, target = exactly(X) - exactly(X).sum(axis=0) / 8, exactly(y) - exactly(y).sum() / 8
    dual = eliminate(np.column_stack([Z @ Z.T + 1 + alpha * np.eye(8, dtype=int), target]))
    assert_allclose(Ridge(alpha).fit(X, y).coef_, (Z.T @ dual).astype(float), rtol=1e-9)


def test_constant_data_and_a_single_row():
    for X, y in [
        (np.ones((5, 2)), np.arange(5.0)),
        ([[1.0, 2.0]], [2.0]),
        (sparse.csr_array((5, 2000)), np.arange(5.0)),
    ]:
        model = LinearRegression().fit(X, y)
        assert (model.rank_, model.coef_.any(), model.intercept_) == (0, False, 2)


@pytest.mark.parametrize("alpha", [0, 2])
def test_a_wide_sparse_matrix_gives_the_dense_answer(alpha, rng):
    stamps = 1.7e9 + 1e6 * rng.normal(size=(2500, 1))
    X = sparse.hstack([one_hot(rng, 2500, [700, 400, 3]), stamps]).tocsr()
    y, weights = rng.normal(size=2500) + stamps[:, 0] / 1e6, rng.uniform(0.5, 2, 2500)
    model, expected = Ridge(alpha).fit(X, y, weights), Ridge(alpha).fit(X.toarray(), y, weights)
    assert (model.solver_, expected.solver_) == ("sparse_cg", "cholesky")
    assert_allclose(model.coef_, expected.coef_, atol=1e-5)
    assert_allclose(model.predict(X), expected.predict(X), atol=1e-5)


@pytest.mark.parametrize(("shape", "alpha"), [((100, 12), 0), ((100, 12), 5), ((20, 50), 1), ((40, 1100), 30)])
def test_positive_coefficients(shape, alpha, rng):
    X, y = rng.normal(size=shape) * rng.uniform(0.2, 5, shape[1]) + 3, rng.normal(size=shape[0])
    stacked = np.vstack([X - X.mean(axis=0), np.sqrt(alpha) * np.eye(shape[1])])
    expected = optimize.nnls(stacked, np.pad(y - y.mean(), (0, shape[1])))[0]
    model = Ridge(alpha, positive=True).fit(X, y)
    assert model.coef_.min() == 0
    assert_allclose(model.coef_, expected, atol=1e-6)
    assert_allclose(model.predict(X).mean(), y.mean())


@pytest.mark.parametrize("extra", [0, 1])
@pytest.mark.parametrize(("dtype", "spread", "offset"), [(np.float64, 1e3, 1.7e9), (np.float32, 5, 273.15)])
def test_a_rounded_sum_is_dependent_beside_an_offset(dtype, spread, offset, extra, rng):
    start, duration, y = spread * rng.normal(size=200), 5 * rng.normal(size=200), rng.normal(size=200)
    others = (rng.normal(size=(200, 1)) + 1e-3 * rng.normal(size=(200, 2)))[:, : 2 * extra]
    X = np.column_stack([start, duration, start + duration, others])
    model = LinearRegression().fit((X + offset * np.array([1, 0, 1, *[0, 0] * extra])).astype(dtype), y + duration)
    assert model.rank_ == 2 + 2 * extra
    assert_allclose(model.coef_, least_norm(X, y + duration), atol=5e-3)  # float32 rounds X by 1e-5


def test_wide_data_beside_an_offset(rng):
    X, y = np.round(64 * rng.normal(size=(20, 50))) / 64 * [2**17, *[1] * 49], rng.normal(size=20)
    model = LinearRegression().fit(X + 1e7, y)
    assert model.rank_ == 19
    assert_allclose(model.coef_, least_norm(X, y), atol=1e-9)
    assert_allclose(model.singular_, np.linalg.svd(X - X.mean(axis=0))[1], atol=1e-7)


@pytest.mark.parametrize("kind", [LinearRegression, Ridge])
@pytest.mark.parametrize("rows", [4, 100])
def test_a_stored_model_goes_on_with_more_rows(kind, rows, rng):
    X, y = rng.normal(size=(150, 6)) + 1e3, rng.normal(size=150)
    model = pickle.loads(pickle.dumps(kind().fit(X[:rows], y[:rows]))).partial_fit(X[rows:], y[rows:])
    assert_allclose(np.append(model.coef_, model.intercept_), exact_fit(X, y, kind is Ridge), rtol=1e-9)


def test_a_stored_model_holds_one_square_matrix(rng):
    model = LinearRegression().fit(rng.normal(size=(300, 200)), rng.normal(size=300))
    stored = pickle.dumps(model)
    assert len(stored) < 8 * 201**2 + 15_000  # the summary of the rows, but not its factor too
    assert_allclose(pickle.loads(stored).singular_, model.singular_)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("alpha", [0, 1])
@pytest.mark.parametrize(
    ("dtype", "offset", "spread", "unit"),
    [(np.float32, 1e7, 80_000, 1), (np.float32, 0, 16e6, 1), (np.float32, 1e7, 80_000, 2**-10), (float, 8e15, 1e9, 1)],
)
def test_a_difference_in_the_last_digits_is_kept_if_y_follows_it(
    dtype, offset, spread, unit, alpha, storage, method, rng
):
    start, duration = offset + rng.integers(spread, size=300), rng.integers(3, size=300)
    X = (unit * np.column_stack([start, rng.integers(9, size=300), start + duration])).astype(dtype)
    y = duration + rng.normal(size=300)
    model = getattr(Ridge(alpha * unit**2), method)(storage(X), y)
    assert_allclose(model.coef_, exact_fit(X, y, alpha * unit**2)[:-1], rtol=1e-5)


def test_a_target_without_noise_does_not_make_rounding_count(rng):
    X = rng.normal(size=(2000, 2)) @ [[1, 0, 1], [0, 1, 1]] + 100
    model = LinearRegression().fit(X.astype(np.float32), X @ [1, 2, 0])
    assert model.rank_ == 2
    assert_allclose(model.coef_, [0, 1, 1], atol=1e-5)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e-170, 1), ([1e-170, 1], 1), (1, 1e-170)])
def test_values_whose_squares_underflow_are_refused(x_unit, y_unit, method, rng):
    X = rng.normal(size=(50, 2))
    with pytest.raises(ValueError, match="too small"):
        getattr(LinearRegression(), method)(X * x_unit, X.sum(axis=1) * y_unit)


@pytest.mark.parametrize("shape", [(200, 30), (20, 60)])
def test_positive_coefficients_of_dependent_columns_in_any_unit(shape, rng):
    Z = rng.normal(size=shape) + rng.normal(size=(shape[0], 1))
    Z, y = np.hstack([Z, Z[:, :3], -Z[:, 3:5]]), rng.normal(size=shape[0]) + Z[:, 0]
    X = Z * 10.0 ** rng.integers(-6, 7, Z.shape[1])
    model = LinearRegression(positive=True).fit(X, y)
    assert model.coef_.min() == 0
    least = optimize.nnls(Z - Z.mean(axis=0), y - y.mean())[1]
    assert_allclose(np.linalg.norm(model.predict(X) - y), least, atol=1e-9)


@pytest.mark.parametrize("solver", ["newton", "lbfgs", "bfgs", "cg"])
def test_the_iterative_solvers_on_unscaled_columns(solver, rng):
    X, y = rng.normal(size=(100, 3)) * [1e6, 1, 1e-2] + np.array([1.7e9, 0, 0]), rng.normal(size=100)
    model = Ridge(solver=solver, tol=1e-7).fit(X, y)
    assert (model.solver_, len(model.history_)) == (solver, model.n_iter_[0])
    assert_allclose(np.append(model.coef_, model.intercept_), exact_fit(X, y, 1), rtol=1e-4)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("offset", [0, 50, 1e6])
@pytest.mark.parametrize("closeness", [1e-3, 1e-5, 1e-7])
def test_penalties_that_are_refined_together_keep_ten_digits(closeness, offset, weighted, rng):
    """Repeating the rows, like weighting them, only divides the penalty."""
    X = rng.normal(size=(50, 1)) + closeness * rng.normal(size=(50, 4)) + offset
    y = rng.normal(size=50)
    weights = np.tile([2.0, 0], (50, 256)).T.ravel() if weighted else None
    alphas = 2.0 ** np.array([-40, -30, -20, -18, -16, 0])
    models = [Ridge(512 * alpha) for alpha in alphas]
    assert Ridge._fit_together(models, np.tile(X, (512, 1)), np.tile(y, 512), sample_weight=weights) == models
    for model, alpha in zip(models, alphas, strict=True):
        exact = exact_fit(X, y, alpha)
        assert_allclose(model.coef_, exact[:-1], rtol=0, atol=1e-10 * abs(exact[:-1]).max())
        assert_allclose(model.intercept_, exact[-1], rtol=1e-9)


def test_a_path_of_penalties_shares_its_refinement(rng, monkeypatch):
    X = rng.normal(size=(50, 1)) + 1e-3 * rng.normal(size=(50, 4))
    y = rng.normal(size=50)
    alphas = 2.0 ** np.array([-24, -20, -16])
    models = [Ridge(512 * alpha) for alpha in alphas]
    monkeypatch.setattr(penalty_path, "refine", None)
    monkeypatch.setattr(normal_equations, "refine", None)
    assert Ridge._fit_together(models, np.tile(X, (512, 1)), np.tile(y, 512)) == models
    for model, alpha in zip(models, alphas, strict=True):
        assert_allclose(np.append(model.coef_, model.intercept_), exact_fit(X, y, alpha), rtol=1e-11)
