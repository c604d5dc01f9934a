"""What linear models share. Their coefficients are float64 whatever X is, since an offset magnifies their rounding."""

from typing import Any

import numpy as np

from fastml._backend import kernels
from fastml._base.chunks.reading import rowwise
from fastml._base.estimator import Estimator
from fastml._base.input.features import require_finite, summed_features
from fastml._base.models.scoring import Classifier
from fastml._types.enums import Answer
from fastml._typing import Array, Data, Matrix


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


class LinearClassifier(Classifier, LinearModel):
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
        return scores[:, 0] if len(self.coef_) == 1 else scores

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
