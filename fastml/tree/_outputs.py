"""The targets and the answers of trees and forests, for classification and for regression."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from fastml._base import rules
from fastml._base.chunks.reading import rowwise
from fastml._base.input.targets import has_several_columns, real_targets, require_weight, weighted_classes
from fastml._base.models.scoring import Classifier, Regressor
from fastml._typing import Array, Data
from fastml.tree._base import GROWTH_RULES, ExactTrees, Targets

WEIGHTS_BY_OUTPUT = rules.Rule(
    "a list with a dict for each output",
    lambda value: isinstance(value, list) and all(isinstance(one, Mapping) for one in value),
)


def _outputs(y: Data) -> list[Data]:
    if sparse.issparse(y):
        raise rules.UnsupportedError("Trees take no sparse y. Pass y.toarray().")
    return list(np.asarray(y).T) if has_several_columns(y) else [y]


class ClassifyingTrees(Classifier, ExactTrees):
    """A node's value is the classes' shares of its weight, for one output after another, padded to the most classes."""

    _rules: ClassVar = GROWTH_RULES | {
        "criterion": rules.one_of("gini", "entropy", "log_loss"),
        "class_weight": rules.CLASS_WEIGHT | WEIGHTS_BY_OUTPUT,
    }
    _outputs_attributes = ("n_outputs_", "classes_", "n_classes_")
    class_weight: Any

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _class_weight(self) -> Any:
        return self.class_weight

    def _targets(self, y: Data, n: int, weights: Array | None) -> Targets:
        outputs = _outputs(y)
        given = self._class_weight()
        if given is None or isinstance(given, str):
            given = [given] * len(outputs)
        given = given if isinstance(given, list) else [given]
        if len(given) != len(outputs):
            raise ValueError(f"class_weight must have a dict for each of the {len(outputs)} outputs; got {len(given)}.")
        found = [weighted_classes(one, n, weights, by, lone=True) for one, by in zip(outputs, given, strict=True)]
        for classes in found:
            require_weight(len(classes.labels) > 0)
        weights = found[0].weights
        for classes in found[1:]:
            if weights is not None and classes.weights is not None:
                weights = weights * classes.factors[classes.codes] * (classes.weights > 0)
        require_weight(weights is None or bool(weights.any()))
        labels = [classes.labels for classes in found]
        counts = list(map(len, labels))
        self.n_outputs_ = len(found)
        self.classes_: Any = labels if len(found) > 1 else labels[0]
        self.n_classes_: Any = np.array(counts) if len(found) > 1 else counts[0]
        return Targets(np.column_stack([classes.codes for classes in found]), weights, counts)

    def _by_output(self, shares: Array) -> list[Array]:
        table = shares.reshape(-1, self.n_outputs_, self.n_classes_.max())
        return [table[:, output, :count] for output, count in enumerate(self.n_classes_)]

    def _answers(self, shares: Array) -> Array:
        if self.n_outputs_ == 1:
            return np.asarray(self.classes_[shares.argmax(axis=1)])
        pairs = zip(self.classes_, self._by_output(shares), strict=True)
        return np.column_stack([labels[part.argmax(axis=1)] for labels, part in pairs])

    @rowwise
    def predict(self, X: Data) -> Array:
        """The most probable class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
        """
        return self._answers(self._means(X))

    @rowwise
    def _shares(self, X: Data) -> Array:
        return self._means(X)

    def predict_proba(self, X: Data) -> Any:
        """The classes' shares of the weight in a row's leaf, averaged over the trees.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes), or a list with one for each output
        """
        shares = self._shares(X)
        return shares if self.n_outputs_ == 1 else self._by_output(shares)

    def predict_log_proba(self, X: Data) -> Any:
        """The logarithm of ``predict_proba``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes), or a list with one for each output
        """
        with np.errstate(divide="ignore"):
            logs = np.log(self._shares(X))
        return logs if self.n_outputs_ == 1 else self._by_output(logs)


class RegressingTrees(Regressor, ExactTrees):
    """A node's value is its prediction of each output."""

    _rules: ClassVar = GROWTH_RULES | {
        "criterion": rules.one_of("squared_error", "friedman_mse", "absolute_error", "poisson")
    }

    def _targets(self, y: Data, n: int, weights: Array | None) -> Targets:
        Y = real_targets(y, n, several=True).reshape(n, -1)
        if self.criterion == "poisson":
            counted = Y if weights is None else Y[weights > 0]
            if counted.min() < 0 or not counted.any(axis=0).all():
                raise ValueError("The Poisson criterion needs a y that is never negative, and not always zero.")
        self.n_outputs_ = Y.shape[1]
        return Targets(Y, weights)

    def _answers(self, means: Array) -> Array:
        return means[:, 0] if self.n_outputs_ == 1 else means

    @rowwise
    def predict(self, X: Data) -> Array:
        """The value of a row's leaf, averaged over the trees.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
        """
        return self._answers(self._means(X))
