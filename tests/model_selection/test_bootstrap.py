"""Each resample gets the fit and the score that its own rows give, and the intervals are those of theory."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.base import clone, is_classifier
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import get_scorer

import fastml
from fastml.model_selection import _bootstrap, bootstrap


def table(rng, n=150):
    X = rng.normal(size=(n, 3)) + 5
    return X, X @ [1, -1, 0] + rng.normal(size=n)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("estimator", "classes"),
    [
        (fastml.LinearRegression(), 0),
        (fastml.Lasso(0.1), 0),
        (fastml.PoissonRegressor(alpha=0.1), 0),
        (fastml.LogisticRegression(class_weight={0: 2}), 2),
        (fastml.LogisticRegression(class_weight="balanced"), 3),
        (linear_model.Ridge(), 0),
    ],
    ids=str,
)
def test_a_resample_is_a_fit_to_its_rows(estimator, classes, weighted, rng, monkeypatch):
    monkeypatch.setattr(_bootstrap, "BLOCK_COUNTS", 1)
    monkeypatch.setattr(_bootstrap, "FEWEST_RESAMPLES", 2)
    X, y = table(rng)
    y = np.digitize(y, np.linspace(0, 1, classes - 1)) if is_classifier(estimator) else abs(y)
    params = {"sample_weight": rng.choice([0, 1, 2.5], len(y))} if weighted else {}
    found = bootstrap(estimator, X, y, n_resamples=5, random_state=0, **params)
    for number in range(5):
        rows = found.rows(number)
        rest = np.setdiff1d(np.arange(len(y)), rows)
        alone = clone(estimator).fit(X[rows], y[rows], *(one[rows] for one in params.values()))
        assert_allclose(found.coef[number], alone.coef_.squeeze(), atol=2e-5)
        assert_allclose(found.intercept[number], alone.intercept_, atol=2e-4)
        score = alone.score(X[rest], y[rest], *(one[rest] for one in params.values()))
        assert found.scores[number] == pytest.approx(score, abs=1e-5)


def test_the_intervals_are_near_students(rng):
    X, y = table(rng, 1000)
    found = bootstrap(fastml.LinearRegression(), X, y, n_resamples=2000, level=0.9, random_state=0)
    theory = found.estimator.summary(0.9).intervals
    widths = np.diff(theory)
    assert (abs(np.vstack([found.intercept_interval, found.coef_interval]) - theory) < 0.1 * widths).all()
    assert found.score_interval[0] < found.estimator.score(X, y) < found.score_interval[1]


def test_every_row_is_as_likely_as_any(rng):
    found = bootstrap(fastml.Ridge(), *table(rng, 20), random_state=1)
    counts = np.array([np.bincount(found.rows(number), minlength=20) for number in range(1000)])
    assert (counts.sum(axis=1) == 20).all()
    assert_allclose(counts.mean(axis=0), 1, atol=0.12)
    assert (counts == 0).mean() == pytest.approx(0.95**20, abs=0.01)


def test_the_seed_settles_the_resamples(rng):
    X, y = table(rng)
    first, again, other = (bootstrap(fastml.Ridge(), X, y, n_resamples=9, random_state=seed) for seed in (1, 1, 2))
    assert_array_equal(pickle.loads(pickle.dumps(first)).coef, again.coef)
    assert (first.coef != other.coef).all()


@pytest.mark.parametrize("estimator", [fastml.LogisticRegression(), fastml.GaussianNB()], ids=str)
def test_a_frame_and_several_scorings(estimator, rng):
    X, y = table(rng)
    frame = pd.DataFrame(X, columns=["a", "b", "c"]).assign(sign=np.where(y > 0, "up", "down"))
    found = bootstrap(estimator, frame, "sign", n_resamples=3, scoring=["roc_auc", "f1_macro"], random_state=0)
    labels = frame.pop("sign")
    rows = found.rows(2)
    alone = clone(estimator).fit(frame.iloc[rows], labels[rows])
    for name, scores in found.scores.items():
        assert scores[2] == pytest.approx(get_scorer(name)(alone, frame.drop(rows), labels.drop(rows)), abs=1e-6)
    assert "out-of-bag roc_auc" in repr(found)
    assert ("\nb " in repr(found)) == (found.coef is not None) == hasattr(alone, "coef_")


def test_a_resample_that_fails_is_reported_and_left_out(rng):
    X = table(rng, 12)[0]
    with pytest.warns(FitFailedWarning, match="two classes"):
        found = bootstrap(fastml.LogisticRegression(), X, np.arange(12) == 0, n_resamples=20, random_state=0)
    lacking = [number for number in range(20) if 0 not in found.rows(number)]
    assert sorted(found.failures) == np.flatnonzero(np.isnan(found.intercept)).tolist() == lacking
    assert np.isfinite(found.coef_interval).all()


@pytest.mark.parametrize("settings", [{"n_resamples": 1}, {"level": 95}, {"scoring": "best"}], ids=str)
def test_bad_settings(settings, rng):
    with pytest.raises(ValueError, match=next(iter(settings))):
        bootstrap(fastml.Ridge(), *table(rng), **settings)


def test_a_pipelines_terms_are_named_by_the_encoded_columns(rng):
    frame = pd.DataFrame({"fuel": ["gas", "oil"] * 20, "cost": rng.normal(size=40)})
    steps = fastml.make_pipeline(fastml.OneHotEncoder(drop="first"), fastml.LinearRegression())
    assert "fuel_oil" in str(bootstrap(steps, frame, "cost", n_resamples=3, random_state=0))


def test_a_pipeline_is_scored_with_its_offset_as_its_model_is(rng):
    frame = pd.DataFrame({"age": rng.normal(size=80), "log_years": rng.normal(size=80)})
    frame["claims"] = rng.poisson(np.exp(frame["age"] / 3 + frame["log_years"]))
    glm = fastml.GeneralizedLinearModel("poisson", tol=1e-12)
    steps = fastml.Pipeline([("scale", fastml.StandardScaler()), ("glm", glm)])
    alone = bootstrap(glm, frame, "claims", n_resamples=3, random_state=0, offset="log_years")
    piped = bootstrap(steps, frame, "claims", n_resamples=3, random_state=0, glm__offset="log_years")
    scores = [found.estimator.score(frame, "claims", offset="log_years") for found in (alone, piped)]
    assert_allclose(*scores, rtol=1e-6)
    assert_allclose(piped.scores, alone.scores, rtol=1e-6)
