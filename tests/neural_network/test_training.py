import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn import neural_network as peer
from sklearn.base import clone
from sklearn.datasets import load_digits, load_iris, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import scale

from fastml import MLPClassifier, MLPRegressor, config

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
X, DIGITS = load_digits(return_X_y=True)
X, DIGITS = X[:600] / 16, DIGITS[:600]
TARGETS = {"digits": DIGITS, "binary": DIGITS > 4, "multilabel": (DIGITS[:, None] % [2, 3, 5] == 0).astype(int)}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"activation": "tanh", "hidden_layer_sizes": (20, 10), "alpha": 0.5, "batch_size": 64},
        {"activation": "logistic", "solver": "sgd", "learning_rate_init": 0.1},
        {"solver": "sgd", "nesterovs_momentum": False, "shuffle": False, "learning_rate": "invscaling"},
        {"solver": "sgd", "learning_rate": "adaptive", "tol": 10, "n_iter_no_change": 1},
        {"early_stopping": True, "batch_size": 32, "tol": 10, "n_iter_no_change": 3},
    ],
    ids=str,
)
def test_a_seed_gives_scikit_learns_network(params, target):
    if "early_stopping" in params and target != "digits":  # only scikit-learn's binary split is stratified
        params = params | {"early_stopping": False}
    y, params = TARGETS[target], params | {"max_iter": 8, "random_state": 0}
    model, expected = MLPClassifier(**params).fit(X, y), peer.MLPClassifier(**params).fit(X, y)
    assert model.n_iter_ == expected.n_iter_
    if not params.get("early_stopping"):
        assert_allclose(model.loss_curve_, expected.loss_curve_, rtol=1e-7)
        assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-7)
        assert_array_equal(model.predict(X), expected.predict(X))


def test_lbfgs_without_hidden_layers_is_logistic_regression():
    model = MLPClassifier((), solver="lbfgs", alpha=2, tol=1e-9, max_iter=2000).fit(X, DIGITS)
    expected = linear_model.LogisticRegression(C=0.5, solver="newton-cg", tol=1e-10).fit(X, DIGITS)
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-5)
    assert len(model.loss_curve_) == model.n_iter_ > 10
    assert (np.diff(model.loss_curve_) <= 0).all()


def test_lbfgs_without_hidden_layers_is_ridge_or_poisson_regression(rng):
    Z = rng.normal(size=(300, 3))
    y, params = rng.poisson(np.exp(3 + Z @ [0.3, 0, -0.2])), {"solver": "lbfgs", "tol": 1e-10, "hidden_layer_sizes": ()}
    ridge, model = linear_model.Ridge(7).fit(Z, y), MLPRegressor(alpha=7, **params).fit(Z, y)
    assert_allclose(model.predict(Z), ridge.predict(Z), atol=1e-5)
    assert_allclose(model.loss_, (((ridge.predict(Z) - y) ** 2).sum() + 7 * ridge.coef_ @ ridge.coef_) / 600)
    expected = linear_model.PoissonRegressor(alpha=7 / 300, solver="newton-cholesky", tol=1e-10).fit(Z, y).predict(Z)
    assert_allclose(MLPRegressor("poisson", alpha=7, **params).fit(Z, y).predict(Z), expected, rtol=1e-6)


@pytest.mark.parametrize(("unit", "offset"), [(1e-6, 0), (1e5, 1e9)])
def test_the_targets_unit_does_not_matter(unit, offset):
    Y, model = X[:, 20:22] ** 2, MLPRegressor(max_iter=10, random_state=0)
    expected = model.fit(X, Y).predict(X)
    assert_allclose((model.fit(X, unit * Y + offset).predict(X) - offset) / unit, expected, atol=1e-6)


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_weights_equal_repeats_in_a_full_batch(solver, rng):
    weights, model = (
        rng.integers(3, size=600),
        MLPClassifier(solver=solver, batch_size=9999, max_iter=8, random_state=0),
    )
    repeats = weights * np.where(DIGITS == 3, 4, 1)
    expected = clone(model).fit(X.repeat(repeats, axis=0), DIGITS.repeat(repeats)).predict_proba(X)
    assert_allclose(model.set_params(class_weight={3: 4}).fit(X, DIGITS, weights).predict_proba(X), expected, atol=1e-8)


def test_sparse_input_trains_the_same_network():
    model = MLPClassifier(max_iter=5, dropout=0.2, random_state=0)
    assert_allclose(clone(model).fit(sparse.csr_array(X), DIGITS).coefs_[0], model.fit(X, DIGITS).coefs_[0], atol=1e-8)


@pytest.mark.parametrize("solver", ["adam", "sgd"])
@pytest.mark.parametrize("kind", [MLPClassifier, MLPRegressor])
def test_partial_fits_continue_like_epochs(kind, solver):
    model = kind(solver=solver, shuffle=False, max_iter=4, random_state=0)
    stream = clone(model)
    for _ in range(4):
        stream.partial_fit(X, DIGITS, **({"classes": range(10)} if kind is MLPClassifier else {}))
    assert_allclose(stream.loss_curve_, model.fit(X, DIGITS).loss_curve_)
    assert_allclose(stream.coefs_[-1], model.coefs_[-1], atol=1e-10)


def test_a_stream_knows_its_classes():
    model = MLPClassifier()
    with pytest.raises(ValueError, match="classes must be passed"):
        model.partial_fit(X[:1], ["b"])
    assert model.partial_fit(X[:1], ["b"], classes=["c", "a", "b"]).predict_proba(X).shape == (600, 3)
    with pytest.raises(ValueError, match=r"not in classes_: \['z'\]"):
        model.partial_fit(X[:1], ["z"])


def test_a_warm_start_continues_without_changing_the_old_arrays():
    model = MLPClassifier(max_iter=5, warm_start=True, random_state=0).fit(X, DIGITS)
    old, copy = model.coefs_[0], model.coefs_[0].copy()
    assert model.fit(X, DIGITS).loss_curve_[5] < model.loss_curve_[4]
    assert_array_equal(old, copy)


def test_early_stopping_keeps_the_best_epoch(rng):
    Z = rng.normal(size=(200, 30))
    y, model = Z[:, 0] + 2 * rng.normal(size=200), MLPRegressor(early_stopping=True, batch_size=8, random_state=0)
    best = np.argmax(model.fit(Z, y).validation_scores_)
    assert best + 1 < model.n_iter_ < 100
    assert_array_equal(model.predict(Z), clone(model).set_params(max_iter=best + 1).fit(Z, y).predict(Z))


def test_dropout_has_its_expected_cost():
    """Of 400 units that each add 1 / 400, a share p is dropped: the mean is 1, and the variance p / (1 - p) / 400."""
    weights, biases = [np.zeros((1, 400)), np.full((400, 1), 1 / 400)], [np.ones(400), [0]]
    model = MLPRegressor.from_weights(weights, biases, dropout=0.2, alpha=0, batch_size=20_000, random_state=0)
    assert_allclose(model.predict([[0]]), 1)
    assert_allclose(model.partial_fit(np.zeros((20_000, 1)), np.ones(20_000)).loss_, 0.25 / 400 / 2, rtol=0.05)


def test_given_weights_predict_like_their_source():
    names = np.array(list("jihgfedcba"))
    source = peer.MLPClassifier((9, 7), "tanh", max_iter=5, random_state=0).fit(X, DIGITS)
    model = MLPClassifier.from_weights(source.coefs_, source.intercepts_, classes=names, activation="tanh")
    assert_array_equal(model.predict(X), names[source.predict(X)])
    assert model.partial_fit(X, names[DIGITS]).loss_ < source.loss_
    with pytest.raises(ValueError, match=r"\(inputs, outputs\)"):
        MLPClassifier.from_weights([W.T for W in source.coefs_], source.intercepts_)


def test_divergence_is_an_error_with_the_cure():
    with pytest.raises(ValueError, match="Lower learning_rate_init, or scale"):
        MLPRegressor(solver="sgd", activation="identity", random_state=0).fit(1e4 * X, DIGITS)


def test_lbfgs_refuses_dropout():
    with pytest.raises(ValueError, match="dropout needs"):
        MLPRegressor(solver="lbfgs", dropout=0.1).fit(X, DIGITS)


def test_targets_in_different_units_are_all_learnt(rng):
    Z = rng.normal(size=(1000, 3))
    Y = np.column_stack([1000 * Z[:, 0], Z[:, 1], np.full(1000, 7)])
    assert (abs(MLPRegressor(random_state=0).fit(Z, Y).predict(Z) - Y).mean(axis=0) < [100, 0.1, 1e-4]).all()


@pytest.mark.parametrize("first", [0, 1e-3, 30])
def test_a_stream_that_starts_with_one_row(first, rng):
    Z = rng.normal(size=(2000, 3))
    model = MLPRegressor(random_state=0).partial_fit(Z[:1], [first])
    for _ in range(30):
        model.partial_fit(Z, Z @ [1, 2, 3])
    assert model.score(Z, Z @ [1, 2, 3]) > 0.98


def test_a_class_of_zero_weight_is_absent():
    model = MLPClassifier(class_weight={9: 0}, max_iter=2).fit(X, DIGITS)
    assert model.classes_.tolist() == list(range(9))
    before = model.coefs_[0]
    assert_array_equal(model.partial_fit(X[DIGITS == 9], DIGITS[DIGITS == 9]).coefs_[0], before)


@pytest.mark.parametrize("seed", range(4))  # some end with dead units, and some stall on a slope
def test_a_stuck_lbfgs_warns(seed, rng):
    Z = rng.normal(size=(300, 3))
    with pytest.warns(ConvergenceWarning, match="scale the features"):
        MLPClassifier((10,), solver="lbfgs", random_state=seed).fit(Z + np.array([0, 0, 1e6]), Z[:, 0] > 0)


@pytest.mark.parametrize("opening", ["constant", "faint", "one constant target"])
def test_a_stream_outgrows_its_opening(opening, rng):
    Z = rng.normal(size=(1000, 3))
    Y = 100 * Z[:, :2]
    factors = {"constant": 0, "faint": 1e-6, "one constant target": [0, 1]}[opening]
    model = MLPRegressor(random_state=0).partial_fit(Z[:256], Y[:256] * factors)
    for _ in range(40):
        model.partial_fit(Z, Y)
    assert model.score(Z, Y) > 0.97


def test_a_stream_follows_the_adaptive_schedule():
    model = MLPRegressor(
        solver="sgd", learning_rate="adaptive", tol=10, n_iter_no_change=1, shuffle=False, max_iter=8, random_state=0
    )
    stream = clone(model)
    for _ in range(8):
        stream.partial_fit(X, DIGITS)
    assert_allclose(stream.loss_curve_, model.fit(X, DIGITS).loss_curve_)


def test_early_stopping_learns_a_rare_class(rng):
    """The best area under the ROC curve is 0.971."""
    y = rng.random(2000) < 0.03
    Z = rng.normal(size=(2000, 5)) + 1.2 * y[:, None]
    for seed in range(3):
        model = MLPClassifier(early_stopping=True, random_state=seed).fit(Z, y)
        assert roc_auc_score(y, model.predict_proba(Z)[:, 1]) > 0.94


@pytest.mark.parametrize("load", [load_iris, load_wine])
def test_early_stopping_is_no_worse_than_scikit_learns(load):
    Z, y = load(return_X_y=True)
    Z = scale(Z)
    ours, theirs = (kind(early_stopping=True, random_state=0).fit(Z, y) for kind in (MLPClassifier, peer.MLPClassifier))
    assert ours.score(Z, y) >= max(0.9, theirs.score(Z, y))


def test_early_stopping_trains_on_a_classs_only_row():
    y = np.append(np.arange(39) % 2, 2)
    Z = np.eye(3)[y]
    model = MLPClassifier(early_stopping=True, validation_fraction=0.5, learning_rate_init=0.1, max_iter=30)
    for seed in range(6):
        assert model.set_params(random_state=seed).fit(Z, y).score(Z, y) == 1


@pytest.mark.parametrize("unit", [1e3, 1e6])
def test_large_features_do_not_drown_the_target(unit, rng):
    Z = rng.normal(size=(300, 3))
    assert MLPRegressor(random_state=0).fit(unit * Z, Z @ [1, 2, 3]).score(unit * Z, Z @ [1, 2, 3]) > 0.98


@pytest.mark.parametrize("kind", [MLPClassifier, MLPRegressor])
@pytest.mark.parametrize("solver", ["adam", "sgd", "lbfgs"])
def test_a_plateau_is_not_taken_for_a_minimum(kind, solver, rng):
    Z = rng.normal(size=(100, 3))
    with pytest.warns(ConvergenceWarning, match="features too small"):
        kind(solver=solver, max_iter=50, random_state=0).fit(1e-6 * Z, Z[:, 0] > 0)


@pytest.mark.parametrize("hidden", [(), (20,)])
def test_float32_features_do_not_round_the_target(hidden, rng):
    Z = rng.normal(size=(300, 2)).astype(np.float32)
    y = 1.7e9 + Z.astype(float) @ [10, 5]
    model = MLPRegressor(hidden_layer_sizes=hidden, learning_rate_init=0.02, random_state=0).fit(Z, y)
    assert model.score(Z, y) > 0.99
    assert model.partial_fit(Z, y).score(Z.astype(float), y) > 0.99
    assert model.fit(Z, Z[:, 0]).predict(Z).dtype == np.float32


def test_float32_rows_do_not_round_a_float64_network():
    model = MLPRegressor.from_weights([[[1 + 1e-9]]], [[-1e7]], learning_rate_init=1e-15)
    row = np.array([[1e7]], np.float32)
    assert_allclose(model.predict(row), 0.01, rtol=1e-5)
    assert_allclose(model.partial_fit(row, [0.01]).predict(row), 0.01, rtol=1e-4)


def test_momentum_does_not_stall_before_a_rare_class(rng):
    y = np.arange(10_000) < 10
    Z = rng.normal(size=(10_000, 5)) + 1.2 * y[:, None]
    model = MLPClassifier((20,), solver="sgd", learning_rate_init=0.01, tol=1e-3, max_iter=80, random_state=0).fit(Z, y)
    assert roc_auc_score(y, model.predict_proba(Z)[:, 1]) > 0.9


@pytest.mark.parametrize(("load", "column"), [(load_iris, 3), (load_wine, 0), (load_wine, 12)])
def test_raw_tables_are_learnt_no_worse_than_by_scikit_learn(load, column):
    table = load().data
    Z, y = np.delete(table, column, axis=1), table[:, column]
    ours, theirs = (kind(random_state=0).fit(Z, y).score(Z, y) for kind in (MLPRegressor, peer.MLPRegressor))
    assert ours > max(0, theirs)


@pytest.mark.parametrize("dropout", [0, 0.2])
def test_many_inputs_in_small_batches_train_alike_on_any_threads_and_storage(dropout, rng):
    X = rng.normal(size=(150, 700))
    model = MLPRegressor(hidden_layer_sizes=25, batch_size=32, max_iter=3, dropout=dropout, random_state=0)
    found = []
    for threads in (1, 2):
        with config(n_threads=threads):
            found.append(model.fit(X, X[:, -1]).predict(X))
    assert_array_equal(*found)
    assert_allclose(model.fit(sparse.csr_array(X), X[:, -1]).predict(X), found[0], atol=1e-10)
