"""Decision trees."""

from fastml._base.publishing import publish
from fastml.tree._structure import Tree
from fastml.tree._trees import DecisionTreeClassifier, DecisionTreeRegressor

__all__ = ["DecisionTreeClassifier", "DecisionTreeRegressor", "Tree"]

publish(__name__)
