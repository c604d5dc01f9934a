"""Which function writes the graph of which class."""

from collections.abc import Callable
from typing import Any

from fastml import (
    cluster,
    decomposition,
    discriminant_analysis,
    ensemble,
    impute,
    kernel_approximation,
    kernel_ridge,
    linear_model,
    naive_bayes,
    neural_network,
    preprocessing,
    svm,
    tree,
)
from fastml.export import _bayes, _kernel_machines, _linear, _tables, _trees
from fastml.export._graph import Answers, Column, Tensor

# These take a matrix of numbers.
OF_MATRIX: dict[type, Callable[[Any, Tensor], Answers]] = {
    linear_model.LinearRegression: _linear.regressor,
    linear_model.Ridge: _linear.regressor,
    linear_model.RidgeCV: _linear.regressor,
    linear_model.Lasso: _linear.regressor,
    linear_model.LassoCV: _linear.regressor,
    linear_model.ElasticNet: _linear.regressor,
    linear_model.ElasticNetCV: _linear.regressor,
    linear_model.BayesianRidge: _linear.regressor,
    linear_model.SGDRegressor: _linear.regressor,
    linear_model.GeneralizedLinearModel: _linear.generalized,
    linear_model.PoissonRegressor: _linear.generalized,
    linear_model.GammaRegressor: _linear.generalized,
    linear_model.TweedieRegressor: _linear.generalized,
    linear_model.LogisticRegression: _linear.classifier,
    linear_model.LogisticRegressionCV: _linear.classifier,
    linear_model.SGDClassifier: _linear.classifier,
    linear_model.Perceptron: _linear.classifier,
    linear_model.RidgeClassifier: _linear.ridge_classifier,
    svm.LinearSVR: _linear.regressor,
    svm.LinearSVC: _linear.classifier,
    svm.SVC: _kernel_machines.classifier,
    svm.SVR: _kernel_machines.regressor,
    svm.OneClassSVM: _kernel_machines.one_class,
    kernel_ridge.KernelRidge: _kernel_machines.kernel_ridge,
    kernel_approximation.Nystroem: _kernel_machines.nystroem,
    neural_network.MLPClassifier: _linear.network_classifier,
    neural_network.MLPRegressor: _linear.network_regressor,
    cluster.KMeans: _linear.kmeans,
    cluster.MiniBatchKMeans: _linear.kmeans,
    cluster.KMedians: _linear.kmedians,
    decomposition.PCA: _linear.principal_components,
    decomposition.TruncatedSVD: _linear.projection,
    discriminant_analysis.LinearDiscriminantAnalysis: _bayes.linear_discriminant,
    discriminant_analysis.QuadraticDiscriminantAnalysis: _bayes.gaussian,
    naive_bayes.GaussianNB: _bayes.gaussian,
    naive_bayes.MultinomialNB: _bayes.multinomial,
    naive_bayes.ComplementNB: _bayes.multinomial,
    naive_bayes.BernoulliNB: _bayes.bernoulli,
    naive_bayes.CategoricalNB: _bayes.categorical,
    tree.DecisionTreeClassifier: _trees.classifier,
    tree.DecisionTreeRegressor: _trees.regressor,
    ensemble.RandomForestClassifier: _trees.classifier,
    ensemble.RandomForestRegressor: _trees.regressor,
    ensemble.ExtraTreesClassifier: _trees.classifier,
    ensemble.ExtraTreesRegressor: _trees.regressor,
    ensemble.AdaBoostClassifier: _trees.adaboost,
    ensemble.IsolationForest: _trees.isolation,
    preprocessing.StandardScaler: _tables.scaler,
    preprocessing.MinMaxScaler: _tables.scaler,
    preprocessing.MeanNormalizer: _tables.mean_normalizer,
    preprocessing.PolynomialFeatures: _tables.polynomial,
}

# These take columns, which may hold strings.
OF_COLUMNS: dict[type, Callable[[Any, list[Column]], Answers]] = {
    naive_bayes.MixedNB: _bayes.mixed,
    ensemble.HistGradientBoostingClassifier: _trees.boosted_classifier,
    ensemble.HistGradientBoostingRegressor: _trees.boosted_regressor,
}

# These give columns too.
COLUMN_MAPS: dict[type, Callable[[Any, list[Column]], list[Column]]] = {
    impute.SimpleImputer: _tables.imputer,
    preprocessing.OneHotEncoder: _tables.encoder,
    preprocessing.OrdinalEncoder: _tables.encoder,
}

# Our subclasses of scikit-learn's classes whose converters read only the attributes that both have. They serve for
# those classes too, where skl2onnx's would round to float32 or lose the gaps among strings.
NAMESAKES: dict[str | None, type] = {
    kind.__name__: kind for kind in (*COLUMN_MAPS, preprocessing.StandardScaler, preprocessing.MinMaxScaler)
}
