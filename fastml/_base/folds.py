"""Folds for cross-validation: which rows they hold, and which metadata their splitter and scorer get."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn import get_config
from sklearn.model_selection import PredefinedSplit, check_cv
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from fastml._base.rules import UnsupportedError
from fastml._base.search.rows import metadata_of as metadata_of
from fastml._typing import Array, Data


class Fold(NamedTuple):
    """Numbers of rows that have weight. Neither side is empty."""

    train: Array
    test: Array


class Routed(NamedTuple):
    """Keyword arguments for ``split`` and for the scorer."""

    splitter: dict[str, Any]
    scorer: dict[str, Any]


class CrossValidated:
    """Routes metadata to ``cv`` and ``scoring``. It goes before the estimator among the base classes."""

    cv: Any

    def get_metadata_routing(self) -> MetadataRouter:
        """Say which metadata the splitter and the scorer ask for.

        Returns
        -------
        sklearn.utils.metadata_routing.MetadataRouter
        """
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        router.add(splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))
        if callable(scoring := getattr(self, "scoring", None)):
            calls = MethodMapping().add(caller="fit", callee="score").add(caller="score", callee="score")
            router.add(scorer=scoring, method_mapping=calls)
        return router

    def _route(self, method: str, sample_weight: Data, params: Mapping[str, Any]) -> Routed:
        """Share out the arguments of ``fit`` or ``score``.

        Without scikit-learn's metadata routing, ``groups`` go to the splitter and the weights to the scorer. A scorer
        that is given by name cannot state a request, so it always gets the weights.
        """
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        given = {name: value for name, value in params.items() if value is not None}
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(self, method, **weights, **given)
            asks = callable(getattr(self, "scoring", None))
            splitter = dict(routed["splitter"]["split"]) if method == "fit" else {}
            return Routed(splitter, dict(routed["scorer"]["score"]) if asks else weights)
        if unknown := sorted(set(given) - ({"groups"} if method == "fit" else set())):
            raise ValueError(
                f"{type(self).__name__}.{method} got {unknown}, which it can pass on only under "
                "sklearn.set_config(enable_metadata_routing=True)."
            )
        return Routed(given, weights)


def split(
    cv: Any,
    X: Data,
    y: Array,
    weights: Array | None = None,
    metadata: Mapping[str, Any] | None = None,
    *,
    classifier: bool = False,
) -> list[Fold]:
    """The folds that can both train and judge a model. Rows of zero weight are absent.

    scikit-learn's splitters share out the rows that have weight. Any other source of folds may name rows by their
    place, so it sees them all and its folds are then thinned. A fold is left out if a side has no weight, or if it
    would train a classifier on one class. ``metadata``, such as ``groups``, goes to the splitter.
    """
    n = len(y)
    metadata = {name: value for name, value in (metadata or {}).items() if value is not None}
    present = np.ones(n, bool) if weights is None else weights > 0
    rows = np.arange(n)
    splitter = check_cv(cv, y[present], classifier=classifier)
    draws = type(splitter).__module__.startswith("sklearn.") and not isinstance(splitter, PredefinedSplit)
    listed = not hasattr(cv, "split") and np.iterable(cv)
    if draws and not listed and not present.all():
        rows = rows[present]
        pairs = splitter.split(rows, y[rows], **metadata_of(metadata, rows, n))  # these read only the length of X
    else:
        pairs = splitter.split(X, y, **metadata)

    folds = []
    for pair in pairs:
        train, test = (rows[side] if len(side) else rows[:0] for side in map(np.asarray, pair))
        fold = Fold(train[present[train]], test[present[test]])
        if len(fold.train) and len(fold.test) and not (classifier and (y[fold.train] == y[fold.train[0]]).all()):
            folds.append(fold)
    if not folds:
        need = "rows of two classes" if classifier else "rows"
        raise UnsupportedError(
            f"No fold of cv has both {need} to train on and rows to test on, of a weight above zero."
        )
    return folds


def training_weights(weights: Array | None, train: Array, n: int) -> Array:
    """Rows are held out by a weight of zero, so that no fold copies X."""
    return np.asarray(np.bincount(train, minlength=n) * (1.0 if weights is None else weights))


def mean_scores(scores: Array) -> Array:
    """Each candidate's mean over the folds, which are the first axis; -inf for a candidate that has an undefined score.

    A fold that can score no candidate, as when it has one class for an ROC curve, is left out.
    """
    telling = ~np.isnan(scores).reshape(len(scores), -1).all(axis=1)
    if not telling.any():
        raise UnsupportedError("The score is undefined on every fold. Use fewer folds, or another scoring.")
    means = scores[telling].mean(axis=0)
    return np.asarray(np.where(np.isnan(means), -np.inf, means))
