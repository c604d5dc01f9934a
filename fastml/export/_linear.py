"""Models that are products and sums: linear ones, networks, projections and centres."""

from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

from fastml._base.input.features import to_dense
from fastml._types.enums import Link
from fastml._typing import Array
from fastml.export._graph import Answers, Tensor, side_by_side
from fastml.export._unwrapping import refusal

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "identity": lambda sums: sums,
    "relu": lambda sums: sums.at_least(0),
    "logistic": Tensor.expit,
    "tanh": lambda sums: sums.op("Tanh"),
    "exp": lambda sums: sums.op("Exp"),
}
INVERSE_LINKS: dict[Link, Callable[[Tensor], Tensor]] = {
    Link.IDENTITY: ACTIVATIONS["identity"],
    Link.LOG: ACTIVATIONS["exp"],
    Link.LOGIT: ACTIVATIONS["logistic"],
    Link.INVERSE: lambda scores: scores.op("Reciprocal"),
}


def labels(model: Any, places: Tensor) -> Tensor:
    classes: Array = model.classes_
    if classes.dtype.hasobject and all(isinstance(label, Real | np.bool_) for label in classes):
        classes = np.array(classes.tolist())
    if classes.dtype.kind not in "biuf" and not all(isinstance(label, str) for label in classes.tolist()):
        raise refusal(model, "its classes must be all numbers or all strings.")
    return places.pick(classes)


def for_each_class(model: Any, scores: Tensor) -> Tensor:
    """Of two classes, the one score is the second's against the first's."""
    return side_by_side([scores * -0.5, scores * 0.5]) if len(model.classes_) == 2 else scores


def most_probable(model: Any, logits: Tensor) -> Answers:
    return {"predict": labels(model, logits.argmax()), "predict_proba": logits.softmax()}


def linear_scores(model: Any, X: Tensor) -> Tensor:
    return X.affine(np.atleast_2d(to_dense(model.coef_)).T, model.intercept_)


def regressor(model: Any, X: Tensor) -> Answers:
    return {"predict": linear_scores(model, X)}


def generalized(model: Any, X: Tensor) -> Answers:
    return {"predict": INVERSE_LINKS[model._loss().link](linear_scores(model, X))}


def classifier(model: Any, X: Tensor) -> Answers:
    """Logistic, discriminant or margin. Only those answers are exported for which the model has a method."""
    scores = linear_scores(model, X)
    logits = for_each_class(model, scores)
    answers = most_probable(model, logits) | {"decision_function": scores}
    loss = getattr(model, "loss", None)
    if loss == "modified_huber":
        shares = (logits * 2 if len(model.classes_) == 2 else logits).at_least(-1).at_most(1) + 1
        shares = (shares.reduce() > 0).where(shares, 1.0)
        answers["predict_proba"] = shares / shares.reduce()
    elif len(model.classes_) > 2 and (loss == "log_loss" or getattr(model, "multi_class", None) == "ovr"):
        answers["predict_proba"] = scores.log_expit().softmax()
    return answers


def ridge_classifier(model: Any, X: Tensor) -> Answers:
    if not model._multilabel:
        return classifier(model, X)
    scores = linear_scores(model, X)
    return {"predict": scores > 0, "decision_function": scores}


def _last_sums(model: Any, X: Tensor) -> Tensor:
    """The weights are in the target's own units, however it was scaled for training."""
    for weights, biases in zip(model.coefs_[:-1], model.intercepts_[:-1], strict=True):
        X = ACTIVATIONS[model.activation](X.affine(weights, biases))
    return X.affine(model.coefs_[-1], model.intercepts_[-1])


def network_regressor(model: Any, X: Tensor) -> Answers:
    return {"predict": ACTIVATIONS[model.out_activation_](_last_sums(model, X))}


def network_classifier(model: Any, X: Tensor) -> Answers:
    sums = _last_sums(model, X)
    if model._is_multilabel():
        return {"predict": sums > 0, "predict_proba": sums.expit()}
    return most_probable(model, for_each_class(model, sums))


def projection(model: Any, X: Tensor) -> Answers:
    return {"transform": X @ model.components_.T}


def principal_components(model: Any, X: Tensor) -> Answers:
    scales = model._output_scales()
    return {"transform": (X - model._mean) @ model.components_.T / np.where(scales > 0, scales, np.inf)}


def _from_centers(X: Tensor, centers: Array, norm: str) -> Tensor:
    """By differences, since expanding the square loses the digits of distant clusters."""
    return side_by_side([(X - center).reduce(norm) for center in centers])


def directions(X: Tensor) -> Tensor:
    """Each row scaled to length 1; a row of zeros stays as it is."""
    largest = X.op("Abs").reduce("Max")
    X = X / (largest > 0).where(largest, 1.0)  # so that no square overflows or underflows
    return X / X.reduce("L2").at_least(1)


def kmeans(model: Any, X: Tensor) -> Answers:
    if model._is_euclidean:
        squares = _from_centers(X, model.cluster_centers_, "SumSquare")
        return {"predict": (-squares).argmax(), "transform": squares.op("Sqrt")}
    has_direction = X.op("Abs").reduce("Max") > 0
    squares = _from_centers(directions(X), model.cluster_centers_, "SumSquare")
    # A row of zeros is as far from all centres but for rounding, so the model is asked.
    undirected = model._labels(np.zeros_like(model.cluster_centers_[:1]), model.cluster_centers_).astype(np.int64)
    return {
        "predict": has_direction.where((-squares).argmax(), undirected),
        "transform": has_direction.where(squares / 2, 1.0),
    }


def kmedians(model: Any, X: Tensor) -> Answers:
    distances = _from_centers(X, model.cluster_centers_, "L1")
    return {"predict": (-distances).argmax(), "transform": distances}
