"""The bases of classes that extend one of scikit-learn's, and leave to it all that is not hot."""

from inspect import signature
from typing import Any, Self

from sklearn import get_config

from fastml._base.estimator import Estimator


class Derived(Estimator):
    """It comes before scikit-learn's class among the bases, so that the stored form is ours.

    The parent's private attributes change between its releases, so a stored model must answer without them.
    """

    def __setstate__(self, state: dict[str, Any]) -> None:
        """The parent's parameters change too. One that the storing release lacked takes its default."""
        parameters = signature(type(self)).parameters.values()
        super().__setstate__({one.name: one.default for one in parameters if one.default is not one.empty} | state)

    def __sklearn_tags__(self) -> Any:
        return super(Estimator, self).__sklearn_tags__()  # the parent knows whether it takes sparse input


class DerivedTransformer(Derived):
    """It knows what ``set_output`` asked for, which scikit-learn keeps to itself."""

    _container: str | None = None

    def set_output(self, *, transform: str | None = None) -> Self:
        """Choose what ``transform`` and ``fit_transform`` return.

        Parameters
        ----------
        transform : {"default", "pandas", "polars"}, optional
            None changes nothing.

        Returns
        -------
        self
        """
        super().set_output(transform=transform)
        if transform is not None:
            self._container = transform
        return self

    def __sklearn_clone__(self) -> Self:
        clone: Self = super().__sklearn_clone__()
        if self._container is not None:
            clone._container = self._container
        return clone

    def _output_container(self) -> str:
        """The library whose frames to return, or "default" for arrays and sparse matrices."""
        return self._container or str(get_config()["transform_output"])
