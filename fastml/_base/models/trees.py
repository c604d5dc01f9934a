"""What the models that are made of trees share: their stored form, and the traversal."""

from typing import Any

from fastml._base.estimator import Estimator
from fastml._base.walking import Walker
from fastml._types.trees import Trees
from fastml._typing import Array, Matrix


class TreeModel(Estimator):
    """It stores the plain arrays in ``_trees``. The walker, which holds their layout, is made anew on opening."""

    _walker: Walker

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_walker"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_trees" in vars(self):
            self._walker = Walker(self._trees, self.n_features_in_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _keep_trees(self, trees: Trees) -> None:
        self._trees = trees._asdict()
        self._walker = Walker(self._trees, self.n_features_in_)

    def _all_trees(self) -> Trees:
        return self._walker.trees

    def _tree_sums(
        self, X: Matrix, n_groups: int = 1, first: int = 0, last: int | None = None, start: Array | None = None
    ) -> Array:
        return self._walker.sums(X, n_groups, first, last, start)
