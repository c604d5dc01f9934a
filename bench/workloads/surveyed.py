"""What the survey times: each estimator that has a peer, with the real tables and the settings that suit it."""

from typing import Any, NamedTuple

CLASSES = "iris digits spam mnist sms"
NUMBERS = "diabetes housing mnist sms"
DENSE = "iris digits housing mnist"
COLUMNS = "ten digits housing"
FEW_TREES = {"n_estimators": 10}  # a peer's hundred would take most of the survey's time
FEW_STEPS = {"max_iter": 10}


class Subject(NamedTuple):
    estimator: str
    tables: str
    params: dict[str, Any] | None = None

    def label(self) -> str:
        return f"{self.estimator}({', '.join(f'{key}={value}' for key, value in (self.params or {}).items())})"


SUBJECTS = [
    Subject("AdaBoostClassifier", "iris cancer", FEW_TREES),
    Subject("BayesianRidge", "diabetes housing mnist"),
    Subject("BernoulliNB", CLASSES),
    Subject("CategoricalHMM", "phrase symbols", {"n_components": 3}),
    Subject("CategoricalNB", "levels"),
    Subject("ComplementNB", CLASSES),
    Subject("DBSCAN", "iris cancer digits"),
    Subject("DecisionTreeClassifier", "iris digits mnist"),
    Subject("DecisionTreeRegressor", "diabetes housing"),
    Subject("ElasticNet", NUMBERS, {"alpha": 0.01}),
    Subject("ElasticNetCV", "diabetes housing"),
    Subject("ExtraTreesClassifier", "iris digits", FEW_TREES),
    Subject("ExtraTreesRegressor", "diabetes", FEW_TREES),
    Subject("FactorAnalysis", "iris cancer digits mnist", {"n_components": 2}),
    Subject("FastICA", DENSE, {"n_components": 3}),
    Subject("GammaRegressor", "diabetes housing"),
    Subject("GaussianHMM", "iris cancer", {"n_components": 3}),
    Subject("GaussianMixture", "iris digits"),
    Subject("GaussianMixture", "iris cancer digits", {"n_components": 3}),
    Subject("GaussianMixture", "iris digits mnist", {"n_components": 3, "covariance_type": "diag"}),
    Subject("GaussianNB", "iris digits spam mnist"),
    Subject("HistGradientBoostingClassifier", "iris cancer", FEW_STEPS),
    Subject("HistGradientBoostingRegressor", "diabetes housing", FEW_STEPS),
    Subject("IsolationForest", "iris housing", FEW_TREES),
    Subject("KMeans", DENSE + " sms"),
    Subject("KNeighborsClassifier", "iris digits mnist"),
    Subject("KNeighborsRegressor", "diabetes"),
    Subject("KernelPCA", "iris cancer mnist", {"n_components": 2, "kernel": "rbf"}),
    Subject("KernelPCA", "iris diabetes"),
    Subject("KernelRidge", "diabetes"),
    Subject("KernelRidge", "diabetes", {"kernel": "rbf"}),
    Subject("LabelPropagation", "iris-few"),
    Subject("LabelPropagation", "digits-few", {"kernel": "knn"}),
    Subject("LabelSpreading", "iris-few digits-few", {"kernel": "knn"}),
    Subject("Lasso", NUMBERS, {"alpha": 0.01}),
    Subject("LassoCV", "diabetes housing"),
    Subject("LinearDiscriminantAnalysis", "iris digits spam mnist"),
    Subject("LinearRegression", "ten diabetes housing mnist"),
    Subject("LinearRegression", "diabetes housing", {"positive": True}),
    Subject("LinearSVC", CLASSES),
    Subject("LocalOutlierFactor", "iris cancer digits", {"novelty": True}),
    Subject("LinearSVR", NUMBERS),
    Subject("LogisticRegression", CLASSES),
    Subject("LogisticRegressionCV", "iris"),
    Subject("MLPClassifier", "iris digits", FEW_STEPS),
    Subject("MLPRegressor", "diabetes", FEW_STEPS),
    Subject("MinMaxScaler", COLUMNS),
    Subject("MiniBatchKMeans", "iris digits housing"),
    Subject("MultinomialNB", CLASSES),
    Subject("NearestNeighbors", "iris digits"),
    Subject("Nystroem", "iris digits housing mnist"),
    Subject("OneClassSVM", "iris cancer"),
    Subject("OneHotEncoder", "ten levels adult"),
    Subject("OrdinalEncoder", "ten levels adult"),
    Subject("PCA", DENSE),
    Subject("PCA", DENSE + " sms", {"n_components": 2}),
    Subject("Perceptron", CLASSES),
    Subject("PoissonRegressor", NUMBERS),
    Subject("PolynomialFeatures", "ten cancer housing"),
    Subject("QuadraticDiscriminantAnalysis", "iris digits spam", {"reg_param": 0.1}),
    Subject("RandomForestClassifier", "iris digits", FEW_TREES),
    Subject("RandomForestRegressor", "diabetes", FEW_TREES),
    Subject("Ridge", NUMBERS),
    Subject("RidgeCV", "diabetes housing mnist"),
    Subject("RidgeClassifier", CLASSES),
    Subject("SGDClassifier", CLASSES),
    Subject("SGDClassifier", "iris spam sms", {"loss": "log_loss"}),
    Subject("SGDRegressor", NUMBERS),
    Subject("SVC", "iris cancer mnist"),
    Subject("SVR", "diabetes"),
    Subject("SimpleImputer", COLUMNS + " sms"),
    Subject("SimpleImputer", COLUMNS, {"strategy": "median"}),
    Subject("SpectralClustering", "iris cancer", {"n_clusters": 3}),
    Subject("StandardScaler", COLUMNS),
    Subject("StandardScaler", "sms", {"with_mean": False}),
    Subject("TruncatedSVD", DENSE + " sms"),
    Subject("TruncatedSVD", "sms", {"n_components": 100}),
    Subject("TweedieRegressor", "diabetes housing", {"power": 1.5}),
]
