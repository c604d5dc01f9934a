"""scikit-learn's own checks, on every exported estimator."""

import pytest
from sklearn.base import BaseEstimator
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

import fastml

SETTINGS = {
    "SVC": [{"tol": 1e-10}, {"kernel": "linear", "tol": 1e-10}, {"kernel": "precomputed"}, {"probability": True}],
    "SVR": [{"tol": 1e-10}],
    "OneClassSVM": [{"tol": 1e-10}],
    "KMeans": [{"n_init": 2}, {"metric": "cosine"}],
    "LinearRegression": [{}, {"positive": True}],
    "MLPClassifier": [{"max_iter": 100}, {"solver": "lbfgs", "hidden_layer_sizes": (8,)}],
    "MLPRegressor": [{"max_iter": 100}],
}
EXPORTS = {name: getattr(fastml, name) for name in fastml.__all__}
ESTIMATORS = [
    member(**params)
    for name, member in EXPORTS.items()
    if isinstance(member, type) and issubclass(member, BaseEstimator)
    for params in SETTINGS.get(name, [{}])
]


def expected_failures(estimator):
    reason = None
    if isinstance(estimator, fastml.KMeans | fastml.KMedians | fastml.MiniBatchKMeans):
        reason = "the check shuffles the weighted rows, so the same seed draws other starts"
    elif getattr(estimator, "probability", False):
        reason = "repeated rows fall in different calibration folds, but a weighted row falls in one"
    forms = ["dense", "sparse"] if estimator.__sklearn_tags__().input_tags.sparse else ["dense"]
    return {f"check_sample_weight_equivalence_on_{form}_data": reason for form in forms} if reason else {}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
def test_protocol(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_column_names(estimator):
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)
