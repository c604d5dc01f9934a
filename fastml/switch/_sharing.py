"""Stand-ins in searches and learning curves, where their fastml models share work."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

from fastml._base.input.lazy import is_dask
from fastml._base.rules import UnsupportedError
from fastml._base.search.protocol import SharesWork
from fastml._typing import Array, Data
from fastml.switch._models import StandIn
from fastml.switch._report import timed
from fastml.switch._translation import check_call, check_features, check_targets


class SharingStandIn(StandIn, SharesWork):
    """In a search the fastml models share their work. After an ``UnsupportedError``, the search fits each alone."""

    @classmethod
    def _check_fit(cls, models: Sequence[Self], X: Data, y: Data, params: dict[str, Any]) -> None:
        check_call(cls._ours.fit, (), params)
        if is_dask(X):
            raise UnsupportedError("Each fit gathers its own rows.")
        for model in models:
            check_features(model, X)
            check_targets(model, y, params.get("sample_weight"))

    @classmethod
    def _fit_twins(cls, models: Sequence[Self], fit: Callable[..., Any], *args: Any, **params: Any) -> list[Any]:
        twins = [model._twin() for model in models]
        results = timed(f"{cls.__name__}.fit", None, fit, twins, *args, **params)
        if refusals := [result for result in results if isinstance(result, UnsupportedError)]:
            raise refusals[0]
        pairs = zip(models, results, strict=True)
        return [result if isinstance(result, Exception) else model._hold(result) for model, result in pairs]

    @classmethod
    def _fit_together(cls, models: Sequence[Self], X: Data, y: Data, **params: Any) -> list[Any]:
        cls._check_fit(models, X, y, params)
        return cls._fit_twins(models, cls._ours._fit_together, X, y, **params)

    @classmethod
    def _answer_together(cls, models: Sequence[Self], method: str, X: Data) -> Iterable[Array | Exception]:
        if any(model._model is None for model in models):
            return super()._answer_together(models, method, X)
        answers: Iterable[Array | Exception] = cls._ours._answer_together([one._model for one in models], method, X)
        return answers

    @classmethod
    def _share_folds(cls, models: Sequence[Self], X: Data, y: Data, trains: Sequence[Array], **params: Any) -> Any:
        cls._check_fit(models, X, y, params)
        fit = cls._ours._share_folds([model._twin() for model in models], X, y, trains, **params)
        return fit and (lambda fresh, fold: cls._fit_twins(fresh, fit, fold))


class GrowingStandIn(SharingStandIn):
    """Along a learning curve, each fastml model goes on from the one before."""

    def _fit_from(self, earlier: Self, X: Data, y: Data, **params: Any) -> Self:
        if earlier._model is None:
            return super()._fit_from(earlier, X, y, **params)
        self._check_fit([self], X, y, params)
        fit = self._twin()._fit_from
        return self._hold(timed(f"{type(self).__name__}.fit", None, fit, earlier._model, X, y, **params))

    def _fits_further(self, X: Data) -> bool:
        try:
            return bool(self._twin()._fits_further(X))
        except UnsupportedError:
            return False

    def _fit_further(self, progress: Any, X: Array, y: Data, scale: Array | None, **params: Any) -> Any:
        self._check_fit([self], X, y, params)
        twin = self._twin()
        progress = timed(f"{type(self).__name__}.fit", None, twin._fit_further, progress, X, y, scale, **params)
        if progress is not None:
            self._hold(twin)
        return progress
