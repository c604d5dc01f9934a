"""Constant columns, repeated tables and runs of zero weights."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.utils.validation import has_fit_parameter

from tests.every_estimator.catalogue import NAMES, data, fit, make

# They have no penalty, prior or count of neighbours that the number of rows would weigh against.
ANY_SIZE = [
    *["LinearRegression", "GeneralizedLinearModel", "PoissonRegressor", "GammaRegressor", "TweedieRegressor"],
    *["Lasso", "ElasticNet", "NonlinearRegression", "GaussianNB", "GaussianMixture", "GaussianAnomalyDetector"],
    *["KMeans", "KMedians", "AdaBoostClassifier"],
]
# To these a constant is a count, a part of gamma="scale", an input to be weighted, or a column of a given start.
SEE_CONSTANTS = {
    "ComplementNB",
    *["MultinomialNB", "BernoulliNB", "CategoricalNB", "CategoricalHMM", "CollaborativeFilter", "LinearSVC"],
    "ImplicitFilter",
    *["LinearSVR", "KernelRidge"],
    *["SVC", "SVR", "OneClassSVM", "SGDClassifier", "SGDRegressor", "Perceptron", "MLPClassifier", "MLPRegressor"],
    *["KMeans", "KMedians", "MiniBatchKMeans", "GaussianMixture"],
    *["RandomForestClassifier", "RandomForestRegressor", "IsolationForest"],  # it changes which features a seed draws
}
PREDICTORS = [name for name in NAMES if hasattr(make(name), "predict")]
CLOSE = {"rtol": 2e-3, "atol": 2e-3}


@pytest.mark.parametrize("name", sorted(set(PREDICTORS) - SEE_CONSTANTS))
def test_a_constant_column_changes_no_prediction(name):
    X, y = data(name, 0)
    wider = np.column_stack([X, np.full(len(X), 1000.1)])
    assert_allclose(fit(name, wider, y).predict(wider), fit(name, X, y).predict(X), **CLOSE)


@pytest.mark.parametrize("name", ANY_SIZE)
def test_a_repeated_table_gives_the_same_model(name):
    X, y = data(name, 0)
    assert_allclose(fit(name, np.tile(X, (30, 1)), np.tile(y, 30)).predict(X), fit(name, X, y).predict(X), **CLOSE)


@pytest.mark.parametrize("name", [name for name in PREDICTORS if has_fit_parameter(make(name), "sample_weight")])
def test_rows_without_weight_are_not_read(name):
    """The first half has no weight, so whole folds and batches have none. Its rows and targets are shuffled apart."""
    X, y = data(name, 0)
    weights, other = np.arange(120) >= 60, np.r_[np.random.default_rng(0).permutation(60), 60:120]
    found, expected = (fit(name, rows, y, sample_weight=weights).predict(X[60:]) for rows in (X[other], X))
    assert_allclose(found, expected, **CLOSE)
