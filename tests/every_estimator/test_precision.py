"""float32 X rounds nothing else, and values whose squares underflow are never taken for zeros."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import is_regressor

from tests.every_estimator.catalogue import CATEGORICAL, NAMES, answers, data, fit, make

# A penalty, a fixed rate or a count ties their answers to the units of X.
ANY_SCALE = [
    *["LinearRegression", "GeneralizedLinearModel", "BayesianRidge", "LassoCV", "StepwiseSelector", "SVC", "SVR"],
    *["OneClassSVM", "LinearDiscriminantAnalysis", "QuadraticDiscriminantAnalysis", "GaussianNB", "GaussianHMM"],
    *["GaussianMixture", "GaussianAnomalyDetector", "KMeans", "KMedians", "MiniBatchKMeans", "PCA", "FastICA"],
    *["FactorAnalysis", "KNeighborsClassifier", "KNeighborsRegressor", "NearestNeighbors", "LabelSpreading"],
    *["LabelPropagation", "LocallyWeightedRegression", "AdaBoostClassifier", "MeanNormalizer"],
    *["LocalOutlierFactor", "TruncatedSVD", "StandardScaler", "MinMaxScaler"],
]
REGRESSORS = [name for name in NAMES if is_regressor(make(name))]


def unitless(name, X, y, unit):
    """What the model says of its own rows, in a form that has no unit."""
    model = make(name)
    for start in {"init", "means_init"} & model.get_params().keys():
        if isinstance(getattr(model, start), list):
            model.set_params(**{start: np.multiply(getattr(model, start), unit)})
    model.fit(X, y)
    if hasattr(model, "predict"):
        return model.predict(X)
    if name == "NearestNeighbors":
        return model.kneighbors(X)[1]
    coordinates = model.transform(X).astype(float)
    return coordinates / abs(coordinates).max()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("dtype", "unit"), [(np.float32, 2.0**-85), (np.float64, 2.0**-570)])
@pytest.mark.parametrize("name", ANY_SCALE)
def test_tiny_values_give_the_same_answers_or_are_refused(name, dtype, unit):
    X, y = data(name, 0)
    expected = unitless(name, X.astype(dtype), y, 1)
    try:
        found = unitless(name, (X * unit).astype(dtype), y, unit)
    except ValueError as error:
        assert "underflow" in str(error)  # noqa: PT017
    else:
        assert_allclose(found, expected, rtol=1e-2, atol=1e-2)


@pytest.mark.parametrize("name", REGRESSORS)
def test_float32_features_do_not_round_the_target(name):
    """In float32, these targets would all be equal."""
    X, y = data(name, 0)
    single, y = X.astype(np.float32), 2.0**30 + y
    expected = fit(name, X, y).predict(X)
    assert_allclose(fit(name, single, y).predict(single) - expected, 0, atol=0.05 + 1e-4 * abs(expected - y).max())


@pytest.mark.parametrize("name", sorted(set(NAMES) - {"DBSCAN", "SpectralClustering", "CollaborativeFilter"}))
def test_a_float32_model_does_not_round_a_float64_query(name):
    """A step far below float32's resolution moves the answers if it does for a float64 model."""
    X, y = data(name, 0)
    if name in CATEGORICAL:
        pytest.skip("its columns are whole numbers")
    queries = X[:9] + 2.0**-14
    single, double = (fit(name, X.astype(dtype), y) for dtype in (np.float32, np.float64))
    moved = [(answers(model, queries + 2.0**-33) != answers(model, queries)).any() for model in (single, double)]
    assert moved[0] == moved[1]
