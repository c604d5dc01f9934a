"""scikit-learn's own checks, on every exported estimator."""

from dataclasses import dataclass

import pytest
import sklearn
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

import fastml


@dataclass(frozen=True)
class Line:
    """Of the fifth column, where the checks' data has its signal. A function's address would be in the ids."""

    def __call__(self, X, slope, level):
        return slope * X[:, 4 % X.shape[1]] + level


class OneSequenceHMM(fastml.GaussianHMM):
    """The checks pass y where hmmlearn's signatures have lengths."""

    def fit(self, X, y=None):
        return super().fit(X)

    def score(self, X, y=None):
        return super().score(X)

    def score_samples(self, X):
        return self.predict_proba(X).max(axis=1)

    def predict_proba(self, X, lengths=None):
        return super().score_samples(X)[1]


SETTINGS = {
    "GaussianHMM": [],
    "CategoricalHMM": [],  # it takes one column, which no check gives; the input path is GaussianHMM's
    "CollaborativeFilter": [],  # its X holds ids, not features
    "ImplicitFilter": [],
    "NearestNeighbors": [{}, {"algorithm": "ivf", "metric": "cosine"}],
    "LocalOutlierFactor": [
        {"n_neighbors": 5, "contamination": 0.1},
        {"n_neighbors": 5, "contamination": 0.1, "novelty": True},
    ],
    "LocallyWeightedRegression": [{}, {"span": 0.8}],
    "SpectralClustering": [{"n_clusters": 2}, {"n_clusters": 2, "gamma": 1}],
    "LabelPropagation": [{}, {"gamma": 1}],
    **{
        name: [{"n_estimators": 5}]
        for name in ["ExtraTreesClassifier", "ExtraTreesRegressor", "RandomForestClassifier", "RandomForestRegressor"]
    },
    "IsolationForest": [{"n_estimators": 10, "contamination": 0.1}],
    "AdaBoostClassifier": [{"n_estimators": 5}],
    "StepwiseSelector": [{"n_features_to_select": 1, "cv": 2, "scoring": "neg_mean_squared_error"}],
    "MeanNormalizer": [{}, {"scale": "std", "ddof": 1}],
    "GaussianMixture": [{}, {"covariance_type": "diag"}],
    "GaussianAnomalyDetector": [{}, {"contamination": 0.1}],
    "LinearDiscriminantAnalysis": [{}, {"solver": "eigen", "shrinkage": "auto"}],
    "QuadraticDiscriminantAnalysis": [{"shrinkage": "auto"}, {"reg_param": 0.01}],
    "PCA": [{"n_components": 1}, {"n_components": 0.9, "whiten": True}],
    "KernelPCA": [{}, {"kernel": "rbf", "n_components": 2}],
    "FactorAnalysis": [{"n_components": 1, "tol": 1e-9}],
    "NonlinearRegression": [{"function": Line()}],
    "LogisticRegression": [{}, {"l1_ratio": 0.5, "tol": 1e-7}, {"multi_class": "ovr"}],
    "LogisticRegressionCV": [{"Cs": 3, "cv": 3, "use_legacy_attributes": False}],
    "LinearSVC": [{}, {"loss": "hinge", "tol": 1e-12}],
    "LinearSVR": [{"tol": 1e-12}],
    "Nystroem": [{"n_components": 1}],
    "GeneralizedLinearModel": [{}, {"family": "poisson", "alpha": 0.1, "l1_ratio": 0.5}],
    "SGDRegressor": [{}, {"loss": "epsilon_insensitive"}],
    "LassoCV": [{"alphas": 5}],
    "ElasticNetCV": [{"alphas": 5}],
    "SVC": [{"tol": 1e-10}, {"kernel": "linear", "tol": 1e-10}, {"kernel": "precomputed"}, {"probability": True}],
    "SVR": [{"tol": 1e-10}],
    "OneClassSVM": [{"tol": 1e-10}],
    "KMeans": [{"n_init": 2}, {"metric": "cosine"}],
    "LinearRegression": [{}, {"positive": True}],
    "MLPClassifier": [{"max_iter": 100}, {"solver": "lbfgs", "hidden_layer_sizes": (8,)}],
    "MLPRegressor": [{"max_iter": 100}],
    "GridSearchCV": [
        {"estimator": fastml.LogisticRegression(), "param_grid": {"C": [1, 2]}, "cv": 2, "error_score": "raise"}
    ],
    "RandomizedSearchCV": [
        {
            "estimator": fastml.Ridge(),
            "param_distributions": {"alpha": [1]},
            "n_iter": 1,
            "cv": 2,
            "error_score": "raise",
        }
    ],
    "Pipeline": [
        {"steps": [("scale", fastml.StandardScaler(with_mean=False)), ("model", fastml.LogisticRegression())]}
    ],
    "ColumnTransformer": [{"transformers": [("scale", fastml.StandardScaler(), [0, 1])]}],
    "OneHotEncoder": [{"handle_unknown": "ignore"}],
    "OrdinalEncoder": [{"handle_unknown": "use_encoded_value", "unknown_value": -1}],
}
EXPORTS = {name: getattr(fastml, name) for name in fastml.__all__}
del EXPORTS["GroupedEstimator"]  # the checks pass no groups, so tests/grouped runs them on a form that needs none
ESTIMATORS = [
    member(**params)
    for name, member in EXPORTS.items()
    if isinstance(member, type) and issubclass(member, BaseEstimator)
    for params in SETTINGS.get(name, [{}])
] + [OneSequenceHMM()]


def expected_failures(estimator):
    reason = None
    if isinstance(estimator, fastml.KMeans | fastml.KMedians | fastml.MiniBatchKMeans):
        reason = "the check shuffles the weighted rows, so the same seed draws other starts"
    elif isinstance(estimator, fastml.SGDClassifier | fastml.SGDRegressor):
        reason = "a weighted row takes one long step, and repeated rows several short ones"
    elif getattr(estimator, "bootstrap", False) or isinstance(estimator, fastml.IsolationForest):
        reason = "the check shuffles the weighted rows, so the same seed draws other rows"
    elif getattr(estimator, "probability", False):
        reason = "repeated rows fall in different calibration folds, but a weighted row falls in one"
    elif type(estimator) is fastml.GeneralizedLinearModel and not estimator.alpha:
        reason = "the check has more columns than rows, so without a penalty the optimum is not unique"
    elif isinstance(estimator, fastml.LocallyWeightedRegression):
        reason = "the check has more columns than rows, so the local planes rest on rounding"
    forms = ["dense", "sparse"] if estimator.__sklearn_tags__().input_tags.sparse else ["dense"]
    failures = {f"check_sample_weight_equivalence_on_{form}_data": reason for form in forms if reason}
    if isinstance(estimator, fastml.SGDRegressor) and estimator.loss == "squared_error":
        unscaled = ["check_fit_idempotent", "check_fit_check_is_fitted", "check_n_features_in"]
        failures |= dict.fromkeys(
            unscaled, "on columns near 100 it diverges, and says so where scikit-learn's does not"
        )
    if getattr(estimator, "contamination", None) == "auto":
        clean = "the check wants outliers among clean rows, and the automatic threshold finds none"
        failures |= dict.fromkeys(["check_outliers_train", "check_outliers_fit_predict"], clean)
    if isinstance(estimator, fastml.CategoricalNB):
        fractional = [
            "classifiers_one_label_sample_weights",
            *(f"sample_weight_equivalence_on_{x}_data" for x in forms),
        ]
        failures |= {f"check_{name}": "its categories are fractions, which are refused" for name in fractional}
        if sklearn.__version__.startswith("1.6."):
            failures["check_positive_only_tag_during_fit"] = "the check itself fails on whole numbers"
    if isinstance(estimator, fastml.StandardScaler) and sklearn.__version__.startswith("1.6."):
        failures["check_sample_weight_equivalence_on_sparse_data"] = "the check ignores the tag, and centres sparse X"
    if isinstance(estimator, fastml.Pipeline):
        in_place = ["check_estimators_overwrite_params", "check_dont_overwrite_parameters"]
        failures |= dict.fromkeys(in_place, "like scikit-learn's, it fits the steps that it is given")
    if isinstance(estimator, fastml.GridSearchCV):
        failures["check_classifiers_one_label_sample_weights"] = "the check cannot see that **params takes weights"
        failures["check_supervised_y_no_nan"] = "scikit-learn's check_cv warns of an infinite y before a fit refuses it"
    if isinstance(estimator, fastml.RandomizedSearchCV):
        failures["check_supervised_y_2d"] = "like scikit-learn's, its tags do not say that Ridge takes several targets"
    if isinstance(estimator, fastml.ColumnTransformer):
        unchecked = [
            *["complex_data", "estimators_empty_data_messages", "estimators_nan_inf", "fit1d", "fit2d_1feature"],
            *["fit2d_predict1d", "estimator_sparse_array", "estimator_sparse_matrix"],
        ]
        failures |= {f"check_{name}": "like scikit-learn's, it leaves X to its transformers" for name in unchecked}
    if hasattr(estimator, "predict_proba") and not is_classifier(estimator):
        mistaken = "the check takes whatever has predict_proba for a classifier"
        failures |= dict.fromkeys(["check_estimator_sparse_array", "check_estimator_sparse_matrix"], mistaken)
    return failures


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.filterwarnings("ignore:Duplicate rows make")
@parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
def test_protocol(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(  # a ColumnTransformer finds its columns by name, in any order
    "estimator", [one for one in ESTIMATORS if not isinstance(one, fastml.ColumnTransformer)], ids=repr
)
def test_column_names(estimator):
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)
