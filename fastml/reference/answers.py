"""The last step of a prediction: a link, a softmax or an argmax."""

from collections.abc import Iterator

import numpy as np
from scipy.special import softmax

from fastml._types.enums import Answer
from fastml._typing import Array
from fastml.reference._twin import Claim, Run, epsilon, twin

LARGEST = 1e300  # a larger score counts as this


def _of_classes(scores: Array) -> Array:
    return scores if scores.shape[1] > 1 else np.hstack([np.zeros_like(scores), scores])


def same_answers(found: Array, right: Array, kind: int, scores: Array, errors: Array) -> Claim:
    """Answers to ``scores``, which rounding may have moved by ``errors``."""
    if kind == Answer.SCORES:
        return Claim("scores", found, right, errors + epsilon(right) * abs(right))
    worst = errors.max(axis=1, keepdims=True)
    if kind == Answer.BEST:
        chosen = np.take_along_axis(_of_classes(scores), np.column_stack([found, right]), axis=1)
        return Claim("best score", chosen[:, :1], chosen[:, 1:], 2 * worst)
    exponents = abs(np.log(right.astype(float).clip(1 / LARGEST, LARGEST)))
    share = np.expm1(np.minimum(2 * worst, 1)) + epsilon(right) + epsilon(scores) * (16 + 2 * exponents)
    return Claim("answers", found, right, share * right + max(1 / LARGEST, float(np.finfo(right.dtype).tiny)))


def _same_answers(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    yield same_answers(compiled.result, expected.result, given.kind, given.scores, np.zeros_like(given.scores))


@twin(_same_answers)
def of_scores(scores: Array, kind: int, single: bool) -> Array:
    """The answers of this kind. Of classes, a lone score is the second's, against zero for the first."""
    if kind == Answer.BEST:
        return np.asarray(_of_classes(scores).argmax(axis=1))
    with np.errstate(over="ignore", invalid="ignore"):
        if kind == Answer.PROBABILITIES:
            scores = softmax(_of_classes(scores).clip(-LARGEST, LARGEST), axis=1)
        return np.array(np.exp(scores) if kind == Answer.EXPONENTIALS else scores, np.float32 if single else float)
