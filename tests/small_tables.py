"""Small real tables with classes, on which defaults are compared with scikit-learn's."""

from sklearn import datasets
from sklearn.preprocessing import minmax_scale, scale


def small_tables():
    """Up to 300 rows of each, standardised and in the unit cube: the scales that suit a fixed gamma."""
    for load in (datasets.load_iris, datasets.load_wine, datasets.load_breast_cancer, datasets.load_digits):
        X, y = load(return_X_y=True)
        for rescale in (scale, minmax_scale):
            yield rescale(X[:300]), y[:300]
