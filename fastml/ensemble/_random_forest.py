"""Random forests."""

from collections.abc import Callable
from typing import Any

from fastml._typing import Array, Data, Seed
from fastml.ensemble._forest import ForestClassifier, ForestRegressor


class RandomForestClassifier(ForestClassifier):
    """The average of classification trees with exact splits, each on a resample of the rows (Breiman 2001).

    Parameters
    ----------
    n_estimators : int, default=100
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
    max_depth : int, optional
    min_samples_split : int or float, default=2
        The fewest rows in a node that may split. A float is a share of all the rows.
    min_samples_leaf : int or float, default=1
        The fewest rows on each side of a split. A float is a share of all the rows.
    min_weight_fraction_leaf : float, default=0.0
        The least share of all the weight on each side of a split.
    max_features : int, float, {"sqrt", "log2"} or None, default="sqrt"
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
    bootstrap : bool, default=True
        Each tree draws its rows with replacement, with chances in proportion to their weights.
    max_samples : int or float, optional
        How many it draws. A float is a share of the total weight. By default, as many as there are rows.
    oob_score : bool or callable, default=False
        Score each row by the trees that did not draw it: by accuracy, or by ``oob_score(y, predictions)``.
    class_weight : dict, list of dicts, "balanced" or "balanced_subsample", optional
        A factor for the weight of each class. "balanced_subsample" balances each tree's own rows.
    warm_start : bool, default=False
        Keep the fitted trees, and add more up to ``n_estimators``.
    random_state : int or RandomState, optional
    verbose : int, default=0
        Show a progress bar.
    n_jobs : int, optional
        Has no effect; ``fastml.config`` sets the threads.

    Attributes
    ----------
    estimators_ : list of DecisionTreeClassifier
    estimator_ : DecisionTreeClassifier
        An unfitted tree with their parameters.
    estimators_samples_ : list of ndarray
        The rows that each tree drew.
    oob_score_ : float
    oob_decision_function_ : ndarray of shape (n_samples, n_classes) or (n_samples, n_classes, n_outputs)
        Each row's probabilities from the trees that did not draw it; NaN if all did.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of the fall in impurity.
    classes_ : ndarray of shape (n_classes,), or a list with one for each output
    n_classes_ : int, or ndarray of shape (n_outputs,)
    n_outputs_, n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> from fastml.ensemble import RandomForestClassifier
    >>> X, y = [[0], [1], [2], [7], [8], [9]], [0, 0, 0, 1, 1, 1]
    >>> RandomForestClassifier(random_state=0).fit(X, y).predict([[1], [8]])
    array([0, 1])
    """

    _splitter = "best"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: bool | Callable[[Array, Array], float] = False,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Data = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.bootstrap = bootstrap
        self.oob_score = oob_score
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.warm_start = warm_start
        self.class_weight = class_weight
        self.ccp_alpha = ccp_alpha
        self.max_samples = max_samples
        self.monotonic_cst = monotonic_cst


class RandomForestRegressor(ForestRegressor):
    """The average of regression trees with exact splits, each on a resample of the rows (Breiman 2001).

    Parameters
    ----------
    n_estimators : int, default=100
    criterion : {"squared_error", "friedman_mse", "absolute_error", "poisson"}, default="squared_error"
    max_depth : int, optional
    min_samples_split : int or float, default=2
        The fewest rows in a node that may split. A float is a share of all the rows.
    min_samples_leaf : int or float, default=1
        The fewest rows on each side of a split. A float is a share of all the rows.
    min_weight_fraction_leaf : float, default=0.0
        The least share of all the weight on each side of a split.
    max_features : int, float, {"sqrt", "log2"} or None, default=1.0
        How many features, drawn at random, a node tries. A float is a share of them, and None is all.
    max_leaf_nodes : int, optional
        With a limit, the leaf whose split gains the most is split first.
    min_impurity_decrease : float, default=0.0
        The least that a split must gain, weighted by the node's share of all the weight.
    ccp_alpha : float, default=0.0
        Prunes to the subtree that minimises the leaves' impurity plus this much for each leaf.
    monotonic_cst : array-like of shape (n_features,), optional
        1 where the prediction must not fall as the feature rises, -1 where it must not rise, and otherwise 0.
    bootstrap : bool, default=True
        Each tree draws its rows with replacement, with chances in proportion to their weights.
    max_samples : int or float, optional
        How many it draws. A float is a share of the total weight. By default, as many as there are rows.
    oob_score : bool or callable, default=False
        Score each row by the trees that did not draw it: by R squared, or by ``oob_score(y, predictions)``.
    warm_start : bool, default=False
        Keep the fitted trees, and add more up to ``n_estimators``.
    random_state : int or RandomState, optional
    verbose : int, default=0
        Show a progress bar.
    n_jobs : int, optional
        Has no effect; ``fastml.config`` sets the threads.

    Attributes
    ----------
    estimators_ : list of DecisionTreeRegressor
    estimator_ : DecisionTreeRegressor
        An unfitted tree with their parameters.
    estimators_samples_ : list of ndarray
        The rows that each tree drew.
    oob_score_ : float
    oob_prediction_ : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        Each row's prediction from the trees that did not draw it; NaN if all did.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of the fall in impurity.
    n_outputs_, n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> from fastml.ensemble import RandomForestRegressor
    >>> X, y = [[0], [1], [2], [7], [8], [9]], [0, 0, 0, 1, 1, 1]
    >>> RandomForestRegressor(random_state=0).fit(X, y).predict([[1], [8]]).round()
    array([0., 1.])
    """

    _splitter = "best"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: bool | Callable[[Array, Array], float] = False,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Data = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.bootstrap = bootstrap
        self.oob_score = oob_score
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.warm_start = warm_start
        self.ccp_alpha = ccp_alpha
        self.max_samples = max_samples
        self.monotonic_cst = monotonic_cst
