import pickle
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets, ensemble
from sklearn.base import clone
from sklearn.metrics import log_loss

import fastml
from fastml._compiled import runtime
from fastml.ensemble import HistGradientBoostingClassifier as Classifier
from fastml.ensemble import HistGradientBoostingRegressor as Regressor
from fastml.ensemble._boosting_stopping import hold_out


def curved(n=600, d=5, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + 0.3 * rng.normal(size=n)


def peer(model):
    return getattr(ensemble, type(model).__name__)(**model.get_params())


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"loss": "poisson", "l2_regularization": 3.0},
        {"loss": "gamma", "max_depth": 3},
        {"loss": "absolute_error", "max_iter": 1, "max_leaf_nodes": 2},
        {"monotonic_cst": [1, -1, 0, 0, 0]},
        {"interaction_cst": [[0, 1], [1, 2]]},
        {"interaction_cst": "pairwise", "max_leaf_nodes": None},
        {"interaction_cst": "no_interactions", "max_bins": 7},
        {"categorical_features": [4]},
    ],
    ids=str,
)
@pytest.mark.current_peer
def test_regression_equals_scikit_learns(settings):
    X, y = curved(601)  # No quantile falls between two rows, where rounding decides for scikit-learn.
    X[:, 4] = np.floor(abs(X[:, 0]) * 4)
    X[:93, 1] = np.nan
    model = Regressor(max_iter=6).set_params(**settings)
    assert_allclose(model.fit(X, np.exp(y / 2)).predict(X), peer(model).fit(X, np.exp(y / 2)).predict(X), 1e-5)


@pytest.mark.parametrize("classes", [2, 3])
def test_weighted_classification_equals_scikit_learns(classes):
    X, y = curved()
    X, y, weights = X.round(1), np.digitize(y, [0, 0.7][: classes - 1]), np.random.default_rng(1).uniform(1, 2, len(y))
    model = Classifier(max_iter=4, max_leaf_nodes=6, class_weight={0: 2}).fit(X, y, weights)
    assert_allclose(model.predict_proba(X), peer(model).fit(X, y, weights).predict_proba(X), 1e-5)


@pytest.mark.parametrize("scoring", ["loss", "r2", lambda model, X, y: -abs(model.predict(X) - y).mean()])
@pytest.mark.parametrize("given", [False, True])
@pytest.mark.current_peer
def test_early_stopping_equals_scikit_learns(scoring, given):
    X, y = curved(200)
    model = Regressor(learning_rate=0.7, early_stopping=True, scoring=scoring, n_iter_no_change=3, random_state=0)
    held = dict(zip(["X_val", "y_val"], curved(50, seed=1), strict=True)) if given else {}
    theirs = peer(model).fit(X, y, **held)
    assert model.fit(X, y, **held).n_iter_ == theirs.n_iter_ < 100
    assert_allclose(model.validation_score_, theirs.validation_score_, atol=1e-5)
    assert_allclose(model.train_score_, theirs.train_score_, atol=1e-5)


def test_a_quantile_covers_its_share_and_stays_monotonic():
    X, y = curved(2000)
    model = Regressor(loss="quantile", quantile=0.8, max_iter=40, monotonic_cst=[1, 0, 0, 0, 0]).fit(X, y)
    assert np.mean(y <= model.predict(X)) == pytest.approx(0.8, abs=0.02)
    assert (model.predict(X + np.eye(5)[0] * 0.3) >= model.predict(X)).all()


def test_stages_warm_starts_and_searches_give_the_models_of_plain_fits():
    X, y = curved()
    y = np.digitize(y, [0, 0.7])
    make = partial(Classifier, max_features=0.5, random_state=0)
    grid = [{"max_iter": rounds, "learning_rate": rate} for rate in (0.1, 0.3) for rounds in (2, 5)]
    plain = [make(**each).fit(X, y) for each in grid]
    assert_allclose(list(plain[1].staged_predict_proba(X))[1], plain[0].predict_proba(X), 1e-12)
    warm = pickle.loads(pickle.dumps(make(max_iter=2, warm_start=True).fit(X, y))).set_params(max_iter=5).fit(X, y)
    assert_array_equal(warm.predict_proba(X), plain[1].predict_proba(X))
    shared = Classifier._fit_together([make(**each) for each in grid], X, y)
    answers = Classifier._answer_together(shared, "predict_proba", X)
    for one, other, answer in zip(plain, shared, answers, strict=True):
        assert_array_equal(other.predict_proba(X), one.predict_proba(X))
        assert_array_equal(other.feature_importances_, one.feature_importances_)
        assert_allclose(answer, one.predict_proba(X), 1e-12)


def test_a_thousand_strings_each_get_their_own_effect_and_an_unseen_one_is_missing():
    rng = np.random.default_rng(0)
    effects, codes = rng.normal(size=1001), rng.permutation(np.arange(1001).repeat(20))
    names = np.array([f"town {code}" for code in range(1000)] + [None])
    X = pd.DataFrame({"noise": rng.normal(size=len(codes)), "town": names[codes]})
    model = Regressor(max_iter=12, learning_rate=0.5, early_stopping=False).fit(X, effects[codes])
    assert model.is_categorical_.tolist() == [False, True]
    assert model.feature_importances_[1] > 0.99
    queries = pd.DataFrame({"noise": 0.0, "town": [*names, "elsewhere"]})
    assert_allclose(model.predict(queries), np.append(effects, effects[-1]), atol=0.05)
    assert_array_equal(model.predict(queries.astype({"town": "category"})), model.predict(queries))
    assert_array_equal(clone(model).fit(X.astype({"town": "category"}), effects[codes]).predict(X), model.predict(X))


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "gamma", "poisson"])
def test_the_units_of_the_target_and_the_weights_change_nothing(loss):
    X, y = curved()
    y, weights = np.exp(y / 2) / 4, np.random.default_rng(0).uniform(0.5, 1, len(y))
    model = Regressor(loss=loss, max_iter=15, early_stopping=True, random_state=0)
    expected = model.fit(X, y, weights).predict(X)
    for unit in (1e-60, 1e-4, 1e60):
        assert_allclose(model.fit(X, y * unit, weights * unit).predict(X) / unit, expected, 1e-4)


def test_one_huge_target_costs_the_other_rows_no_precision():
    X = np.arange(200.0).repeat(20)[:, None]
    y = np.where(X[:, 0] == 199, 1e9, X[:, 0] // 50)
    model = Regressor(max_iter=8, learning_rate=1.0).fit(X, y)
    assert_allclose(model.predict(X), y, atol=1e-4)


def test_a_rare_class_is_learnt_as_scikit_learn_learns_it():
    X, y = curved(9000)
    model = Classifier(max_iter=3, max_leaf_nodes=4, l2_regularization=1.0)
    y = y > np.quantile(y, 0.998)
    assert_allclose(
        log_loss(y, model.fit(X, y).predict_proba(X)), log_loss(y, peer(model).fit(X, y).predict_proba(X)), 1e-3
    )


@pytest.mark.parametrize(("n", "d"), [(40_000, 9), (1500, 1200)])
@pytest.mark.current_peer
def test_threads_change_no_bit(n, d, request):
    """The wide table also has more nodes than histograms are kept for."""
    request.addfinalizer(partial(runtime.set_grain, runtime.set_grain(1)))
    X, y = curved(n, d)
    model = Regressor(max_iter=1, max_leaf_nodes=12, early_stopping=False)
    answers = []
    for count in (1, 2):
        with fastml.config(n_threads=count):
            answers.append(model.fit(X, y).predict(X))
    assert_array_equal(*answers)
    assert_allclose(answers[0], peer(model).fit(X, y).predict(X), atol=1e-6)


@pytest.mark.parametrize("load", [datasets.load_breast_cancer, datasets.load_wine, datasets.load_diabetes])
def test_the_defaults_score_as_scikit_learns_do(load):
    X, y = load(return_X_y=True)
    model = Regressor() if load is datasets.load_diabetes else Classifier()
    ours, theirs = (each.fit(X[::2], y[::2]).score(X[1::2], y[1::2]) for each in (model, peer(model)))
    assert ours > theirs - 0.015


def test_the_census_with_its_strings_and_gaps(data_folder):
    train, test = (
        pd.read_csv(data_folder / "real" / name, header=None, skipinitialspace=True, na_values="?", comment="|")
        for name in ("adult.data.gz", "adult.test.gz")
    )
    y, y_test = (part.pop(14).str.rstrip(".") for part in (train, test))
    assert Classifier(random_state=0).fit(train, y).score(test, y_test) > 0.87  # scikit-learn has 0.872


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"loss": "gamma"}, "strictly positive"),
        ({"loss": "poisson"}, "non-negative"),
        ({"loss": "quantile"}, "needs quantile"),
        ({"monotonic_cst": [1]}, "5 features"),
        ({"monotonic_cst": [2] * 5}, "only -1, 0 and 1"),
        ({"monotonic_cst": {"a": 1}}, "not a data frame"),
        ({"monotonic_cst": [1] * 5, "categorical_features": [0]}, "Categorical features cannot"),
        ({"categorical_features": [5]}, "from 0 to 4"),
        ({"interaction_cst": [[0, 7]]}, "from 0 to 4"),
        ({"learning_rate": 1e30}, "diverged"),
    ],
)
def test_errors_name_their_cause(settings, message):
    with pytest.raises(ValueError, match=message):
        Regressor(**settings).fit(*curved(100))


@pytest.mark.parametrize(("loss", "rare"), [("poisson", 1e4), ("gamma", 1e-4)])
def test_a_long_step_ends_at_the_leafs_minimum(loss, rare):
    X = np.repeat([[0], [1]], [4000, 20], axis=0)
    model = Regressor(loss=loss, max_iter=1).fit(X, np.where(X[:, 0], rare, 1))
    assert_allclose(model.predict([[1]]), rare, 1e-5)


def test_a_rare_class_does_not_make_a_leaf_certain():
    X = np.repeat([[0], [1]], [9000, 20], axis=0)
    model = Classifier(max_iter=1).fit(X, np.arange(9020) >= 9015)
    assert 0.1 < model.predict_proba([[1]])[0, 1] <= 5 / 20


def test_validation_rows_take_names_of_columns():
    X, y = curved(200)
    frame = pd.DataFrame({"x": X[:, 0], "y": y, "w": abs(X[:, 1])})
    named = Regressor(max_iter=3).fit(frame[:150], "y", "w", X_val=frame[150:], y_val="y", sample_weight_val="w")
    plain = Regressor(max_iter=3).fit(
        X[:150, :1], y[:150], frame.w[:150], X_val=X[150:, :1], y_val=y[150:], sample_weight_val=frame.w[150:]
    )
    assert_array_equal(named.validation_score_, plain.validation_score_)


def test_staged_predictions_refuse_a_dask_frame_of_categories():
    dd = pytest.importorskip("dask.dataframe")
    frame = pd.DataFrame({"town": ["Ayr", "Bath"] * 20})
    model = Regressor(max_iter=1).fit(frame, [0, 1] * 20)
    with pytest.raises(TypeError, match="takes no Dask"):
        next(model.staged_predict(dd.from_pandas(frame, npartitions=2)))


def test_early_stopping_holds_out_each_class_in_proportion_but_keeps_a_lone_row():
    codes = np.repeat([0, 1, 2], [900, 100, 1])
    kept, held = hold_out(np.arange(1001), codes, 100, 0)
    assert np.bincount(codes[held], minlength=3).tolist() == [90, 10, 0]
    assert sorted([*kept, *held]) == list(range(1001))


@pytest.mark.parametrize(
    ("model", "shape"), [(Classifier, (100_000, 28)), (Classifier, (300_000, 7)), (Regressor, (300_000, 8))]
)
def test_working_memory_is_less_than_x(model, shape):
    X, y = curved(*shape)
    y = y > 0 if model is Classifier else y
    tracemalloc.start()
    with fastml.config(n_threads=2):
        model(max_iter=1).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes


def test_a_warm_start_goes_on_after_an_early_stop():
    X, y = curved(300)
    settings = {"early_stopping": True, "n_iter_no_change": 2, "learning_rate": 0.5, "warm_start": True}
    model = Regressor(random_state=0, **settings).fit(X, y)
    stopped = model.n_iter_
    assert stopped < 50
    assert model.fit(X, y).n_iter_ > stopped
