"""The base class: parameter checks, all-or-nothing fits, and the stored form."""

from collections.abc import Callable
from functools import wraps
from typing import Any, ClassVar, TypeVar, cast

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from fastml._base.alignment import realigned
from fastml._base.input.columns import fitting_by_name
from fastml._base.input.sparsity import check_sparse_indices
from fastml._base.rules import Rule

FORMAT = 2  # of a stored model; raise it, with a migration in __setstate__, when fitted state changes its meaning


class Estimator(BaseEstimator):
    """Fitted state must be plain arrays, scalars and containers of them, so that it outlives private renames."""

    _rules: ClassVar[dict[str, Rule]] = {}
    n_features_in_: int

    @property
    def _on_dask(self) -> str:
        """What to suggest in its place, if it cannot be fitted a chunk at a time."""
        if hasattr(self, "partial_fit"):
            return "its partial_fit on one chunk after another"
        instead = {
            "classifier": "LogisticRegression or a discriminant",
            "regressor": "Ridge, Lasso or a generalised linear model",
            "clusterer": "KMeans",
            "outlier_detector": "GaussianAnomalyDetector",
        }
        return instead.get(self.__sklearn_tags__().estimator_type, "PCA, FactorAnalysis or GaussianMixture")

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, check_sparse_indices(value))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_format": FORMAT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["_format"] > FORMAT:
            raise ValueError(
                f"This {type(self).__name__} was stored in format {state['_format']} by a newer fastml; this one reads "
                f"up to format {FORMAT}. Upgrade fastml to open it."
            )
        current = {name: realigned(value) for name, value in state.items() if name != "_format"}
        if state["_format"] == 1:
            self._from_format_1(current)
        self.__dict__.update(current)

    def _from_format_1(self, state: dict[str, Any]) -> None:
        """Change, in place, the attributes that were stored in format 1 to those of format 2."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _check_parameters(self) -> None:
        for name, rule in self._rules.items():
            rule.check(name, getattr(self, name))

    def _require_fitted(self) -> None:
        """``check_is_fitted``, which takes microseconds, only where it may fail."""
        if "n_features_in_" not in vars(self):
            check_is_fitted(self)

    def _fitted_in_place(self) -> list[Any]:
        """The other estimators that a fit changes in place."""
        return []

    def _forget(self) -> None:
        for name in [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]:
            delattr(self, name)


Method = TypeVar("Method", bound=Callable[..., Any])


def all_or_nothing(method: Method) -> Method:
    """Check the parameters first, and leave the estimator as it was if the method fails or is interrupted.

    The method must replace fitted arrays rather than change them in place.
    """

    @wraps(method)
    def fit(self: Estimator, *args: Any, **kwargs: Any) -> Any:
        self._check_parameters()
        before = [(part, vars(part).copy()) for part in (self, *self._fitted_in_place())]
        try:
            return method(self, *args, **kwargs)
        except BaseException:
            for part, attributes in before:
                part.__dict__ = attributes
            raise

    return cast(Method, fit)


def fitting(method: Method) -> Method:
    """Mark a fit: it is all or nothing, and its vectors may be names of columns."""
    return fitting_by_name(all_or_nothing(method))
