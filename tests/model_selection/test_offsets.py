"""A model that is fitted with an offset is judged with it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import mean_poisson_deviance
from sklearn.model_selection import KFold

import fastml
from fastml.model_selection import bootstrap, cross_val_predict, cross_val_score, learning_curve

rng = np.random.default_rng(0)
X = rng.normal(size=(300, 2))
OFFSET = rng.uniform(0, 4, 300)
y = rng.poisson(np.exp(0.3 * X[:, 0] + OFFSET))
FOLDS = list(KFold(3).split(X))


def models():
    glm = fastml.PoissonRegressor(alpha=1e-9)
    steps = [("scale", fastml.StandardScaler()), ("glm", glm)]
    return [
        (glm, "offset"),
        (fastml.Pipeline(steps), "glm__offset"),
        (fastml.Pipeline(steps, verbose=True), "glm__offset"),
    ]


@pytest.fixture(scope="module")
def separate():
    """Each held-out row's prediction, and each fold's default score."""
    predictions, scores = np.empty(len(y)), []
    for train, test in FOLDS:
        model = fastml.PoissonRegressor(alpha=1e-9).fit(X[train], y[train], offset=OFFSET[train])
        predictions[test] = np.exp(X[test] @ model.coef_ + model.intercept_ + OFFSET[test])
        scores.append(model.score(X[test], y[test], offset=OFFSET[test]))
    return predictions, scores


@pytest.mark.parametrize(("model", "key"), models(), ids=["model", "pipeline", "pipeline fitted whole"])
def test_held_out_rows_get_their_offset(model, key, separate):
    predictions, scores = separate
    options = {"cv": FOLDS, "params": {key: OFFSET}}
    deviances = [-mean_poisson_deviance(y[test], predictions[test]) for _, test in FOLDS]
    assert_allclose(cross_val_predict(model, X, y, **options), predictions, rtol=1e-3)
    assert_allclose(cross_val_score(model, X, y, **options), scores, rtol=1e-3)
    assert_allclose(cross_val_score(model, X, y, scoring="neg_mean_poisson_deviance", **options), deviances, rtol=1e-3)
    assert_allclose(learning_curve(model, X, y, train_sizes=[0.5, 1.0], **options)[2][-1], scores, rtol=1e-3)


@pytest.mark.parametrize(("model", "key"), models()[:2], ids=["model", "pipeline"])
def test_the_bootstraps_named_scores_use_the_offset(model, key):
    found = bootstrap(
        model, X, y, n_resamples=10, scoring=["neg_mean_poisson_deviance", "r2"], random_state=0, **{key: OFFSET}
    )
    assert_allclose(found.scores["neg_mean_poisson_deviance"].mean(), -1, atol=0.4)  # as a Poisson model's should be
    assert found.scores["r2"].min() > 0.8
