"""Support vector machines, kernel ridge regression and Nystroem's features."""

from typing import Any

import numpy as np

from fastml._base.input.features import to_dense, unit_rows
from fastml._types.arguments import Kernel
from fastml._types.enums import Formula
from fastml._typing import Array
from fastml.export._graph import Answers, Tensor, side_by_side
from fastml.export._linear import directions, for_each_class, labels, linear_scores
from fastml.export._unwrapping import refusal
from fastml.metrics._named import FORMULAS
from fastml.svm._calibration import LEAST_PROBABILITY
from fastml.svm._classifier import pair_tables


def kernel_values(X: Tensor, Y: Array, kernel: Kernel) -> Tensor:
    Y = to_dense(Y).astype(float)
    if kernel.formula == Formula.RBF:
        origin = Y.mean(axis=0)  # Centring keeps the digits that an offset would take from the expanded square.
        X = X - origin
        Y = Y - origin
        squares: Tensor = X.affine(-2 * Y.T, (Y**2).sum(axis=1)) + X.reduce("SumSquare")
        return (squares.at_least(0) * -kernel.gamma).op("Exp")
    if kernel.formula == Formula.LINEAR:
        return X.affine(Y.T, 0)
    arguments = X.affine(kernel.gamma * Y.T, kernel.coef0)
    return arguments.op("Tanh") if kernel.formula == Formula.SIGMOID else arguments**kernel.degree


def _named_kernel(model: Any, X: Tensor, Y: Array, gamma: float | None, degree: float, coef0: float) -> Tensor:
    if model.kernel == "cosine":
        return directions(X).affine(unit_rows(to_dense(Y).astype(float)).T, 0)
    if callable(model.kernel) or model.kernel not in FORMULAS:
        raise refusal(model, f"kernel={model.kernel!r} has no converter.")
    gamma = 1 / model.n_features_in_ if gamma is None else gamma
    return kernel_values(X, Y, Kernel(FORMULAS[model.kernel], gamma, coef0, degree))


def kernel_ridge(model: Any, X: Tensor) -> Answers:
    if model._coef is not None:
        return {"predict": X @ model._coef.T}
    if model.kernel != "precomputed":
        X = _named_kernel(model, X, model.X_fit_, model.gamma, model.degree, model.coef0)
    return {"predict": X @ model.dual_coef_.reshape(len(model.dual_coef_), -1)}


def nystroem(model: Any, X: Tensor) -> Answers:
    if model.kernel == "precomputed":
        return {"transform": X.take(model.component_indices_) @ model.normalization_.T}
    defaults = {"gamma": None, "degree": 3, "coef0": 1}
    given = {name: getattr(model, name) for name in defaults if getattr(model, name) is not None}
    settings: dict[str, Any] = defaults | (model.kernel_params or {}) | given
    K = _named_kernel(model, X, model.components_, *(settings[name] for name in defaults))
    return {"transform": K @ model.normalization_.T}


def _decisions(model: Any, X: Tensor) -> Tensor:
    """Of each problem, which for classes is a pair."""
    if callable(model.kernel):
        raise refusal(model, "its kernel is a Python function.")
    if model.kernel == "linear":
        return linear_scores(model, X)
    if not len(model.support_):
        return X.affine(np.zeros((model.n_features_in_, 1)), model.intercept_)
    starts, problems = model._layout()
    dual_coef = to_dense(model.dual_coef_)
    weights = np.zeros((len(model.support_), len(model.intercept_)))
    for first, last, own in zip(starts[:-1], starts[1:], problems, strict=True):
        weights[first:last, own] = dual_coef[:, first:last].T
    if model.kernel == "precomputed":
        return X.take(model.support_).affine(weights, model.intercept_)
    return kernel_values(X, model.support_vectors_, Kernel(*model._kernel)).affine(weights, model.intercept_)


def regressor(model: Any, X: Tensor) -> Answers:
    return {"predict": _decisions(model, X)}


def one_class(model: Any, X: Tensor) -> Answers:
    decisions = _decisions(model, X)
    return {
        "predict": (decisions < 0).where(-1, 1),
        "decision_function": decisions,
        "score_samples": decisions + model.offset_,
    }


def _coupled(first_wins: Tensor, k: int) -> Tensor:
    """The linear system of ``couple``, by Gauss-Jordan elimination, since ONNX has no solver.

    The matrix is positive definite, so it needs no pivoting.
    """
    first_wins = first_wins.at_least(LEAST_PROBABILITY).at_most(1 - LEAST_PROBABILITY)
    chances = side_by_side([first_wins, -first_wins + 1])
    if k == 2:
        return chances
    i, j = np.triu_indices(k, 1)
    places = np.zeros((k, k), int)
    places[np.append(i, j), np.append(j, i)] = np.arange(2 * len(i))
    identity = np.eye(k)
    wins = chances.take(places) * (1 - identity)
    losses = chances.take(places.T) * (1 - identity)
    Q = losses.reduce("SumSquare", 2) * identity - wins * losses
    system = Q @ np.eye(k, k + 1) + 1  # The last column is the right-hand side.
    for pivot in range(k):
        row = system.take([pivot])
        system = system - (system.take([pivot], 2) - identity[:, [pivot]]) * (row / row.take([pivot], 2))
    shares = system.take(k, 2).at_least(np.finfo(float).tiny)
    return shares / shares.reduce()


def classifier(model: Any, X: Tensor) -> Answers:
    k = len(model.classes_)
    decisions = shaped = _decisions(model, X)
    if k == 2:
        ranking = for_each_class(model, decisions)
    else:
        signs = pair_tables(k)[1].toarray().T
        votes = (decisions > 0).cast(float) @ signs + np.arange(k)
        sums = decisions @ signs
        scores = votes + sums / ((sums.op("Abs") + 1) * 3)
        ranking = scores if model.break_ties else votes
        shaped = scores if model.decision_function_shape == "ovr" else decisions
    answers = {"decision_function": shaped}
    if len(model.probA_):
        odds = decisions * (model.probA_ if k == 2 else -model.probA_) - model.probB_
        answers["predict_proba"] = _coupled(odds.expit(), k)
        ranking = ranking if model._follows_votes else answers["predict_proba"]
    return answers | {"predict": labels(model, ranking.argmax())}
