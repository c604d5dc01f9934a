"""How a family of models shares work among the candidates of a search."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self, TypeVar

from fastml._typing import Array, Data

Result = TypeVar("Result")


def attempt(function: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Result | Exception:
    """The function's result or its error, so that one candidate's failure spoils no other."""
    try:
        return function(*args, **kwargs)
    except Exception as error:
        return error


class SharesWork:
    """A family overrides what it can do faster. The defaults treat each model alone, and define the right result.

    The models are of one class, and may differ in any parameter. Their parameters have passed ``_rules``. If a method
    raises, the search does that work again for each model alone, which gives each its own error. The methods run on
    several threads at once, for different folds, and change neither X nor y.
    """

    @classmethod
    def _fit_together(cls, models: Sequence[Self], X: Data, y: Data, **params: Any) -> Sequence[Self | Exception]:
        """Fit the models in place on one fold's training rows. Give, in their order, each model or its error."""
        return [attempt(model.fit, X, y, **params) for model in models]  # type: ignore[attr-defined]

    @classmethod
    def _answer_together(cls, models: Sequence[Self], method: str, X: Data) -> Iterable[Array | Exception]:
        """Give, in their order, each model's ``method(X)`` or its error. One call or series has fitted them all."""
        return (attempt(getattr(model, method), X) for model in models)

    @classmethod
    def _share_folds(
        cls, models: Sequence[Self], X: Data, y: Data, trains: Sequence[Array], **params: Any
    ) -> Callable[[Sequence[Self], int], Sequence[Self | Exception]] | None:
        """Prepare for fits on the rows ``trains[i]`` of the whole data, or give None if folds have nothing to share.

        The result is called as ``fit(fresh_models, i)`` in place of ``_fit_together``, and no training rows are copied.
        ``models`` shows the parameters to come, and stays unfitted. The rows may repeat, overlap and be in any order.
        """
        return None

    def _fit_from(self, earlier: Self, X: Data, y: Data, **params: Any) -> Self:
        """Fit, with a start at hand: ``earlier`` is this candidate, fitted on only the first of these rows.

        Use only what ``earlier`` has learnt. If it holds on to a transformer's output, X may have overwritten that.
        """
        fitted: Self = self.fit(X, y, **params)  # type: ignore[attr-defined]
        return fitted

    def _fits_further(self, X: Data) -> bool:
        """Whether to try ``_fit_further`` on these rows, in place of ``_fit_from``."""
        return False

    def _fit_further(self, progress: Any, X: Array, y: Data, scale: Array | None, **params: Any) -> Any:
        """Fit, going on from the ``progress`` that this method gave for the first rows of the same X, if any.

        With a ``scale``, fit as if each column had been shifted and then multiplied by it, but answer for the columns
        as they are. The model is only scored. Give the progress, or None if this fit is not possible.
        """
        return None
