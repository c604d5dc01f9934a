"""Decision trees for classification and for regression."""

from typing import Any, ClassVar

from fastml._base import rules
from fastml._typing import Array, Data, Seed
from fastml.tree._outputs import ClassifyingTrees, RegressingTrees
from fastml.tree._single import SingleTree

SPLITTER = {"splitter": rules.one_of("best", "random")}


class DecisionTreeClassifier(ClassifyingTrees, SingleTree):
    """A classification tree with exact splits (CART; Breiman et al. 1984).

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
    splitter : {"best", "random"}, default="best"
        "random" tries one random threshold for each feature.
    max_depth : int, optional
    min_samples_split : int or float, default=2
        The fewest rows in a node that may split. A float is a share of all the rows.
    min_samples_leaf : int or float, default=1
        The fewest rows on each side of a split. A float is a share of all the rows.
    min_weight_fraction_leaf : float, default=0.0
        The least share of all the weight on each side of a split.
    max_features : int, float, {"sqrt", "log2"} or None, default=None
        How many features, drawn at random, a node tries. A float is a share of them, and None is all.
    max_leaf_nodes : int, optional
        With a limit, the leaf whose split gains the most is split first.
    min_impurity_decrease : float, default=0.0
        The least that a split must gain, weighted by the node's share of all the weight.
    ccp_alpha : float, default=0.0
        Prunes to the subtree that minimises the leaves' impurity plus this much for each leaf.
    monotonic_cst : array-like of shape (n_features,), optional
        1 where the second class's probability must not fall as the feature rises, -1 where it must not rise,
        and otherwise 0.
    class_weight : dict, list of dicts or "balanced", optional
        A factor for the weight of each class. Several outputs take a list.
    random_state : int or RandomState, optional
        Draws the features and thresholds to try.

    Attributes
    ----------
    tree_ : Tree
        The nodes.
    max_features_ : int
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of the fall in impurity.
    classes_ : ndarray of shape (n_classes,), or a list with one for each output
    n_classes_ : int, or ndarray of shape (n_outputs,)
    n_outputs_, n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> from fastml.tree import DecisionTreeClassifier
    >>> X = [[1_700_000_000], [1_700_000_001], [float("nan")]]
    >>> DecisionTreeClassifier().fit(X, ["before", "after", "after"]).predict(X).tolist()
    ['before', 'after', 'after']
    """

    _rules: ClassVar = ClassifyingTrees._rules | SPLITTER

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: Seed = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: Data = None,
    ) -> None:
        self.criterion = criterion
        self.splitter = splitter
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.random_state = random_state
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.class_weight = class_weight
        self.ccp_alpha = ccp_alpha
        self.monotonic_cst = monotonic_cst

    def predict(self, X: Data, check_input: bool = True) -> Array:
        """The most probable class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        check_input : ignored

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
        """
        return super().predict(X)

    def predict_proba(self, X: Data, check_input: bool = True) -> Any:
        """The classes' shares of the weight in a row's leaf.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        check_input : ignored

        Returns
        -------
        ndarray of shape (n_samples, n_classes), or a list with one for each output
        """
        return super().predict_proba(X)


class DecisionTreeRegressor(RegressingTrees, SingleTree):
    """A regression tree with exact splits (CART; Breiman et al. 1984).

    Parameters
    ----------
    criterion : {"squared_error", "friedman_mse", "absolute_error", "poisson"}, default="squared_error"
    splitter : {"best", "random"}, default="best"
        "random" tries one random threshold for each feature.
    max_depth : int, optional
    min_samples_split : int or float, default=2
        The fewest rows in a node that may split. A float is a share of all the rows.
    min_samples_leaf : int or float, default=1
        The fewest rows on each side of a split. A float is a share of all the rows.
    min_weight_fraction_leaf : float, default=0.0
        The least share of all the weight on each side of a split.
    max_features : int, float, {"sqrt", "log2"} or None, default=None
        How many features, drawn at random, a node tries. A float is a share of them, and None is all.
    max_leaf_nodes : int, optional
        With a limit, the leaf whose split gains the most is split first.
    min_impurity_decrease : float, default=0.0
        The least that a split must gain, weighted by the node's share of all the weight.
    ccp_alpha : float, default=0.0
        Prunes to the subtree that minimises the leaves' impurity plus this much for each leaf.
    monotonic_cst : array-like of shape (n_features,), optional
        1 where the prediction must not fall as the feature rises, -1 where it must not rise, and otherwise 0.
    random_state : int or RandomState, optional
        Draws the features and thresholds to try.

    Attributes
    ----------
    tree_ : Tree
        The nodes.
    max_features_ : int
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of the fall in impurity.
    n_outputs_, n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> from fastml.tree import DecisionTreeRegressor
    >>> DecisionTreeRegressor(max_depth=1).fit([[0], [1], [2], [3]], [1, 2, 8, 9]).predict([[0.5], [5]])
    array([1.5, 8.5])
    """

    _rules: ClassVar = RegressingTrees._rules | SPLITTER

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: Seed = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        monotonic_cst: Data = None,
    ) -> None:
        self.criterion = criterion
        self.splitter = splitter
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.random_state = random_state
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.ccp_alpha = ccp_alpha
        self.monotonic_cst = monotonic_cst

    def predict(self, X: Data, check_input: bool = True) -> Array:
        """The value of a row's leaf.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        check_input : ignored

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
        """
        return super().predict(X)
