"""What linear models share. Their coefficients are float64 whatever X is, since an offset magnifies their rounding."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from fastml._backend import kernels
from fastml._base import rules
from fastml._base.chunks.reading import rowwise
from fastml._base.estimator import Estimator
from fastml._base.input.features import require_finite, summed_features, to_dense
from fastml._base.input.sparsity import as_configured
from fastml._base.models.scoring import Classifier
from fastml._types.enums import Answer
from fastml._typing import Array, Data, Matrix

PENALTY_FACTOR = rules.NONE | rules.ARRAY | rules.instance("a dict from column name to factor", Mapping)


def target_alphas(alpha: Data, targets: int) -> Array:
    """Ridge regression's penalty for each target."""
    alphas = np.asarray(alpha, float).ravel()
    if len(alphas) not in (1, targets) or not ((alphas >= 0) & np.isfinite(alphas)).all():
        raise ValueError(f"alpha must be a number >= 0, or one for each of {targets} targets; got {alpha!r}.")
    return np.asarray(alphas * np.ones(targets))


def all_single(X: Any, y: Data) -> bool:
    """Whether X, and every column of y as the user gave it, is float32."""
    dtypes = y.dtypes if hasattr(y, "columns") else [getattr(y, "dtype", None)]
    return X.dtype == np.float32 and all(str(getattr(dtype, "name", dtype)).lower() == "float32" for dtype in dtypes)


def affine_scores(
    X: Matrix, coef: Data, intercept: Data, *, single: bool = False, answer: Answer = Answer.SCORES
) -> Array:
    """The answer to ``X @ coef.T + intercept``, in float64 and rounded if ``single``. It refuses NaN and infinity."""
    W = np.asarray(coef.toarray() if hasattr(coef, "toarray") else coef, float, order="C")
    flat = W.ndim == 1
    intercepts = np.empty(1 if flat else len(W))
    intercepts[:] = intercept
    scores, finite = kernels.affine.scores(X, W[None] if flat else W, intercepts, single, answer)
    if not finite:
        require_finite(X)
    return scores[:, 0] if flat and answer in (Answer.SCORES, Answer.EXPONENTIALS) else scores


def linear_scores(model: Any, X: Data, *, narrow: bool = False, answer: Answer = Answer.SCORES) -> Array:
    """The model's scores, or another answer to them, for rows as the user holds them.

    They are float64; or with ``narrow``, float32 if both X and all that the model came from are.
    """
    X = summed_features(model, X)
    single = narrow and model._single and X.dtype == np.float32
    return affine_scores(X, model.coef_, model.intercept_, single=single, answer=answer)


class LinearModel(Estimator):
    coef_: Array
    intercept_: Any
    _single = False  # whether it was fitted on float32 alone, and so answers float32 rows in float32

    def _from_format_1(self, state: dict[str, Any]) -> None:
        super()._from_format_1(state)
        if "coef_" in state:
            state["_single"] = bool(state["coef_"].dtype == np.float32)


def _factors_by_name(factors: Mapping[Any, Any], names: Array | list[Any] | None) -> list[Any]:
    if names is None:
        raise ValueError(
            "penalty_factor names columns, but X has no column names. Pass a data frame whose columns are strings (in "
            "a pipeline, with set_output), or give an array with a factor for each column."
        )
    known = set(names)
    if unknown := [name for name in factors if name not in known]:
        raise ValueError(f"penalty_factor names columns that X does not have: {unknown}.")
    return [factors.get(name, 1.0) for name in names]


def penalty_factors(given: Data, columns: int, names: Array | list[Any] | None) -> Array | None:
    """The factor on each column's penalty; None if all are 1. A Series with string labels goes by name."""
    if hasattr(given, "to_dict") and any(isinstance(label, str) for label in getattr(given, "index", ())):
        given = given.to_dict()
    if given is None or (isinstance(given, Mapping) and not given):
        return None
    if isinstance(given, Mapping):
        given = _factors_by_name(given, names)
    try:
        factors = np.array(given, float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"penalty_factor must hold numbers: {error}") from None
    if factors.shape != (columns,):
        raise ValueError(f"penalty_factor must have a value for each of {columns} columns; got shape {factors.shape}.")
    if (wrong := ~(np.isfinite(factors) & (factors >= 0))).any():
        at = int(wrong.argmax())
        column = at if names is None else names[at]
        raise ValueError(f"Each penalty_factor must be a finite number >= 0, but column {column!r} has {factors[at]}.")
    return None if (factors == 1).all() else factors


class TakesPenaltyFactors(Estimator):
    penalty_factor: Data

    def _from_format_1(self, state: dict[str, Any]) -> None:
        super()._from_format_1(state)
        state["penalty_factor"] = None

    def _factors(self) -> Array | None:
        """For the columns of the X that has been read."""
        if self.penalty_factor is None:
            return None
        return penalty_factors(self.penalty_factor, self.n_features_in_, getattr(self, "feature_names_in_", None))


class SparseCoefficients(LinearModel):
    def sparsify(self) -> Self:
        """Store ``coef_`` as a sparse matrix, which is smaller if most coefficients are zero, as under an L1 penalty.

        Returns
        -------
        self
        """
        self._require_fitted()
        self.coef_ = as_configured(np.atleast_2d(to_dense(self.coef_)))
        return self

    def densify(self) -> Self:
        """Store ``coef_`` as an array again.

        Returns
        -------
        self
        """
        self._require_fitted()
        self.coef_ = to_dense(self.coef_)
        return self


class LinearClassifier(Classifier, SparseCoefficients):
    classes_: Array
    intercept_: Array

    def _keep(self, W: Array, dtype: np.dtype[np.floating]) -> None:
        self.coef_, self.intercept_ = np.array(W[:, :-1], float, order="C"), W[:, -1].astype(float)
        self._single = bool(dtype == np.float32)

    @rowwise
    def decision_function(self, X: Data) -> Array:
        """A score for each class. With two classes, one score that is positive for the second.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
        """
        scores = linear_scores(self, X, narrow=True)
        return scores[:, 0] if self.coef_.shape[0] == 1 else scores

    @rowwise
    def predict(self, X: Data) -> Array:
        """The class with the highest score.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        best = linear_scores(self, X, answer=Answer.BEST)
        return np.asarray(self.classes_.take(best))


def one_against_rest(codes: Array, classes: int) -> list[Array]:
    """One-vs-rest targets of 0 and 1, for each class. With two classes, only for the second."""
    return [(codes == code).astype(float) for code in range(classes == 2, classes)]


def padded_history(histories: list[list[float]]) -> Array:
    """The summed cost of fits made one after another, as if each had waited for the longest."""
    longest = max(map(len, histories))
    return np.asarray(np.sum([history + history[-1:] * (longest - len(history)) for history in histories], axis=0))
