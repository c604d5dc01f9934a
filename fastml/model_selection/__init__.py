"""Searches and cross-validation that share their work. The splitters and the scorers are scikit-learn's own."""

from sklearn.metrics import check_scoring, get_scorer, get_scorer_names, make_scorer
from sklearn.model_selection import (
    BaseCrossValidator,
    BaseShuffleSplit,
    GroupKFold,
    GroupShuffleSplit,
    KFold,
    LeaveOneGroupOut,
    LeaveOneOut,
    LeavePGroupsOut,
    LeavePOut,
    ParameterGrid,
    ParameterSampler,
    PredefinedSplit,
    RepeatedKFold,
    RepeatedStratifiedKFold,
    ShuffleSplit,
    StratifiedGroupKFold,
    StratifiedKFold,
    StratifiedShuffleSplit,
    TimeSeriesSplit,
    check_cv,
    train_test_split,
)

from fastml._base.publishing import publish
from fastml.model_selection._bootstrap import Bootstrap, bootstrap
from fastml.model_selection._curves import learning_curve, validation_curve
from fastml.model_selection._search import GridSearchCV, RandomizedSearchCV
from fastml.model_selection._validation import cross_val_predict, cross_val_score, cross_validate

__all__ = [
    "BaseCrossValidator",
    "BaseShuffleSplit",
    "Bootstrap",
    "GridSearchCV",
    "GroupKFold",
    "GroupShuffleSplit",
    "KFold",
    "LeaveOneGroupOut",
    "LeaveOneOut",
    "LeavePGroupsOut",
    "LeavePOut",
    "ParameterGrid",
    "ParameterSampler",
    "PredefinedSplit",
    "RandomizedSearchCV",
    "RepeatedKFold",
    "RepeatedStratifiedKFold",
    "ShuffleSplit",
    "StratifiedGroupKFold",
    "StratifiedKFold",
    "StratifiedShuffleSplit",
    "TimeSeriesSplit",
    "bootstrap",
    "check_cv",
    "check_scoring",
    "cross_val_predict",
    "cross_val_score",
    "cross_validate",
    "get_scorer",
    "get_scorer_names",
    "learning_curve",
    "make_scorer",
    "train_test_split",
    "validation_curve",
]

publish(__name__)
