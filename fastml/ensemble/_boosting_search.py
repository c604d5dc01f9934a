"""What boosting's candidates in a search share: their bins, and their first rounds."""

import pickle
from collections.abc import Iterable, Sequence
from copy import copy
from typing import Any, Self

import numpy as np

from fastml._base.search.protocol import SharesWork, attempt
from fastml._solvers.trees import ensemble
from fastml._typing import Array, Data
from fastml.ensemble._boosting import Boosting

# Models that differ only in these can share their bins.
AFTER_BINNING = {
    *("learning_rate", "max_iter", "max_leaf_nodes", "max_depth", "min_samples_leaf", "l2_regularization"),
    *("max_features", "monotonic_cst", "interaction_cst", "n_iter_no_change", "tol", "verbose"),
}


class SharedBoosting(SharesWork, Boosting):
    def _key(self, ignored: set[str]) -> bytes:
        return pickle.dumps({name: value for name, value in self.get_params(deep=False).items() if name not in ignored})

    def _adopt(self, other: Self) -> None:
        parameters = self.get_params(deep=False)
        self.__dict__.update({name: value for name, value in vars(other).items() if name not in parameters})

    def _read_out(self, larger: Self) -> Self:
        """Become the first rounds of a model that differs only in max_iter."""
        self._adopt(larger)
        self.n_iter_ = min(self.max_iter, larger.n_iter_)
        self._keep_trees(ensemble.select(larger._all_trees(), 0, self.n_iter_ * self.n_trees_per_iteration_))
        self._gains = larger._gains[: len(self._trees["left"])]
        self.train_score_ = larger.train_score_[: self.n_iter_ + 1]
        self.validation_score_ = larger.validation_score_[: self.n_iter_ + 1]
        return self

    def _answer(self, method: str, X: Data, scores: Array) -> Array | Exception:
        return attempt(getattr(self._answering(lambda X: scores.copy()), method), X)

    @classmethod
    def _fit_together(cls, models: Sequence[Self], X: Data, y: Data, **params: Any) -> Sequence[Self | Exception]:
        """Models share their bins, and those that differ only in max_iter their trees."""
        if len(models) == 1:
            return super()._fit_together(models, X, y, **params)
        families: dict[bytes, dict[bytes, list[Self]]] = {}
        for model in sorted(models, key=lambda model: -model.max_iter):
            families.setdefault(model._key(AFTER_BINNING), {}).setdefault(model._key({"max_iter"}), []).append(model)
        results: dict[int, Self | Exception] = {}
        for family in families.values():
            prepared = copy(next(iter(family.values()))[0])
            training = prepared._prepare(X, y, **params)
            for largest, *smaller in family.values():
                largest._adopt(prepared)
                result = results[id(largest)] = attempt(largest._boost, X, training)
                for model in smaller:
                    failed = isinstance(result, Exception)
                    results[id(model)] = attempt(model.fit, X, y, **params) if failed else model._read_out(largest)
        return [results[id(model)] for model in models]

    @classmethod
    def _answer_together(cls, models: Sequence[Self], method: str, X: Data) -> Iterable[Array | Exception]:
        """A model that goes on from the one before it walks only its further trees."""
        previous, scores = None, np.empty(0)
        for model in models:
            width = model.n_trees_per_iteration_
            if previous and previous.n_iter_ <= model.n_iter_ and np.may_share_memory(previous._gains, model._gains):
                if previous.n_iter_ < model.n_iter_:
                    scores = scores + model._tree_sums(model._features(X), width, previous.n_iter_ * width)
            else:
                scores = model._scores(X)
            previous = model
            yield model._answer(method, X, scores)
