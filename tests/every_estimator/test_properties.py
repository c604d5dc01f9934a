"""What must not change a model's answers."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.validation import has_fit_parameter

import fastml
from fastml._compiled import runtime
from tests.every_estimator.catalogue import FORESTS, NAMES, TREES, answers, data, fit, make

# Their batches, folds, starts, resamples or sequences go by the rows' places.
BY_PLACE = {
    "Nystroem",
    *["SGDClassifier", "SGDRegressor", "Perceptron", "MLPClassifier", "MLPRegressor", "MiniBatchKMeans"],
    *["LassoCV", "ElasticNetCV", "LogisticRegressionCV", "StepwiseSelector", "SpectralClustering", "DBSCAN"],
    *["GaussianHMM", "CategoricalHMM", "RandomForestClassifier", "RandomForestRegressor", "IsolationForest"],
}
ANY_UNITS = {
    *["LinearRegression", "GeneralizedLinearModel", "LinearDiscriminantAnalysis", "QuadraticDiscriminantAnalysis"],
    *["GaussianNB", "AdaBoostClassifier", "MeanNormalizer", "StandardScaler", "MinMaxScaler", "Pipeline"],
    *[*TREES, *FORESTS, "IsolationForest"],
}
ANY_OFFSET = ANY_UNITS | {
    *["RidgeClassifier", "KernelRidge", "Nystroem"],
    *["Ridge", "RidgeCV", "Lasso", "ElasticNet", "LassoCV", "ElasticNetCV", "BayesianRidge", "LogisticRegression"],
    *["LogisticRegressionCV", "PoissonRegressor", "GammaRegressor", "TweedieRegressor", "SVC", "SVR", "OneClassSVM"],
    *["PCA", "KernelPCA", "FastICA", "FactorAnalysis", "GaussianHMM", "GaussianAnomalyDetector", "NearestNeighbors"],
    *["KNeighborsClassifier", "KNeighborsRegressor", "LocallyWeightedRegression", "SpectralClustering"],
    *["DBSCAN", "LocalOutlierFactor", "LabelPropagation", "LabelSpreading"],
}
LAZY = {"NearestNeighbors", "KNeighborsClassifier", "KNeighborsRegressor", "LocallyWeightedRegression"}
EXPANSIONS = {"PolynomialFeatures", "OneHotEncoder", "OrdinalEncoder"}  # their work is in transform, in long parts
CLOSE = {"rtol": 1e-3, "atol": 1e-3}  # the default tolerances of the iterative fits
each = pytest.mark.parametrize("name", NAMES)
seeds = pytest.mark.parametrize("seed", [0, 1])


def unordered(model, X):
    """Without the row numbers that a search gives."""
    found = answers(model, X)
    return found[: -5 * len(X)] if hasattr(model, "kneighbors") else found


@seeds
@pytest.mark.parametrize("name", sorted(set(NAMES) - BY_PLACE))
def test_row_order(name, seed):
    (X, y), order = data(name, seed), np.random.default_rng(seed).permutation(120)
    assert_allclose(unordered(fit(name, X[order], y[order]), X), unordered(fit(name, X, y), X), **CLOSE)


@each
def test_layout(name):
    X, y = data(name, 0)
    expected = answers(fit(name, X, y), X)
    for form in (np.asfortranarray(X), X.repeat(2, axis=1)[:, ::2], X[::-1].copy()[::-1], X.astype(">f8"), X.tolist()):
        assert_allclose(answers(fit(name, form, y), form), expected, rtol=1e-9, atol=1e-9)


@seeds
@each
def test_float32(name, seed):
    X, y = data(name, seed)
    single = X.astype(np.float32)
    assert_allclose(answers(fit(name, single, y), single), answers(fit(name, X, y), X), **CLOSE)


@seeds
@pytest.mark.parametrize(  # RidgeCV leaves out a row at a time, and a repeated row's copies would stay in
    "name",
    [name for name in sorted(set(NAMES) - BY_PLACE - {"RidgeCV"}) if has_fit_parameter(make(name), "sample_weight")],
)
def test_weights_are_repeats(name, seed):
    (X, y), weights = data(name, seed), np.random.default_rng(seed).integers(4, size=120)
    repeated = fit(name, X.repeat(weights, axis=0), y.repeat(weights))
    assert_allclose(answers(fit(name, X, y, sample_weight=weights), X), answers(repeated, X), **CLOSE)


@seeds
@pytest.mark.parametrize("name", sorted(ANY_OFFSET))
def test_offsets_and_units(name, seed):
    X, y = data(name, seed)
    # The SVMs' gamma="scale" takes one variance over all values, so for them the columns move together.
    offsets = 2.0**30 * np.array([1, 1, 1, 1] if name in ("SVC", "SVR", "OneClassSVM") else [1, 0, -1, 0])
    units = 2.0 ** np.array([-30, 30, 10, -10])  # their product is 1, so densities stay as they are
    changed = (X + offsets) * (units if name in ANY_UNITS else 1)
    assert_allclose(answers(fit(name, changed, y), changed), answers(fit(name, X, y), X), **CLOSE)


@pytest.mark.skipif(not runtime.openmp_version(), reason="a serial build")
@pytest.mark.parametrize("name", sorted(set(NAMES) - {"NonlinearRegression"}))  # its passes are the user's function
def test_threads_give_the_same_bits(name, request):
    """At the usual grain, so little work would wake no second thread."""
    request.addfinalizer(partial(runtime.set_grain, runtime.set_grain(1)))
    rows = 150_000 if name == "LinearSVC" else 40_000 if name in EXPANSIONS else 1500  # fewer are one thread's job
    X, y = data(name, 0, rows)
    if name in LAZY:  # SciPy's k-d tree would search fewer columns
        X = np.tile(X, 1 if name == "LocallyWeightedRegression" else 5)
    if name == "ImplicitFilter":  # a thread takes a band of users
        X += 10 * np.random.default_rng(0).integers(9, size=X.shape)
    found, teams = [], []
    for threads in (1, 2):
        before = runtime.team_count()
        with fastml.config(n_threads=threads):
            model = fit(name, X, y)
            teams.append(runtime.team_count() - before)
            found.append(answers(model, X))
            teams.append(runtime.team_count() - before)
    assert teams[1] == 0
    assert teams[3 if name in LAZY | EXPANSIONS | {"Nystroem"} else 2] > 0
    assert_array_equal(*found)


@each
def test_the_twins_give_the_same_model(name):
    X, y = data(name, 0, 45)
    with fastml.config(backend="reference"):
        expected = answers(fit(name, X, y), X)
    assert_allclose(answers(fit(name, X, y), X), expected, **CLOSE)
