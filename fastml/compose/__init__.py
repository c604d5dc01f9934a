"""A transformer for each group of a table's columns."""

from sklearn.compose import make_column_selector

from fastml._base.publishing import publish
from fastml.compose._columns import ColumnTransformer, make_column_transformer

__all__ = ["ColumnTransformer", "make_column_transformer"]

publish(__name__)
__all__ += ["make_column_selector"]  # scikit-learn's own, which keeps its module
