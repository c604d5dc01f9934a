"""Stochastic gradient descent for linear models, one row at a time."""

from collections.abc import Iterator

import numpy as np
from scipy.special import expit

from fastml._types.arguments import OnlineSettings as Settings
from fastml._types.enums import Aggression, RowLoss
from fastml._typing import Array, Matrix
from fastml.reference._twin import Claim, Run, dense, twin, weights_or_ones


def row_loss(loss: RowLoss, z: float, y: float, epsilon: float) -> tuple[float, float]:
    """The loss and its slope in z. Labels are -1 and 1."""
    gap, error = (loss != RowLoss.PERCEPTRON) - y * z, z - y
    excess, sign = max(abs(error) - epsilon, 0), np.sign(error)
    match loss:
        case RowLoss.HINGE | RowLoss.PERCEPTRON:
            return max(gap, 0), -y * (gap >= 0)
        case RowLoss.MODIFIED_HUBER if gap > 2:
            return 4 * (gap - 1), -4 * y
        case RowLoss.SQUARED_HINGE | RowLoss.MODIFIED_HUBER:
            return max(gap, 0) * gap, -2 * y * max(gap, 0)
        case RowLoss.LOG_LOSS:
            return np.logaddexp(0, -y * z), -y * expit(-y * z)
        case RowLoss.HUBER if excess > 0:
            return epsilon * (abs(error) - epsilon / 2), sign * epsilon
        case RowLoss.SQUARED_ERROR | RowLoss.HUBER:
            return error * error / 2, error
        case RowLoss.EPSILON_INSENSITIVE:
            return excess, sign * (excess > 0)
    return excess * excess, 2 * sign * excess


def _apply_l1(w: Array, applied: Array, which: Array) -> None:
    """Shrink some weights towards zero by the cumulative L1 penalty, applied[-1], less what each has received."""
    before = w[which]
    w[which] = np.sign(before) * np.maximum(0, abs(before) - (applied[-1] + np.sign(before) * applied[which]))
    applied[which] += w[which] - before


def _same_state(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    if np.isfinite(expected.state).all():
        yield Claim(
            "state", compiled.state, expected.state, 1e-8 * abs(expected.state).max(axis=2, keepdims=True) + 1e-14
        )
        yield Claim("losses", compiled.result, expected.result, 1e-8 * (1 + expected.result))


@twin(_same_state, writes="state")
def epoch(
    X: Matrix,
    y: Array,
    weights: Array | None,
    order: Array,
    labels: Array | None,
    boosts: Array,
    state: Array,
    settings: Settings,
    like: Array,
) -> Array:
    """A step for each row in ``order``, for each output. Returns each output's summed loss.

    An output with a label learns y == label, with the weights of those rows times its boost; without labels, y itself.
    ``state`` (outputs, 3, d + 1) holds the weights, their sum over the averaged steps, and the L1 accounts.
    """
    X, losses = dense(X), np.zeros(len(state))
    for output, (w, summed, applied) in enumerate(state):
        targets = y if labels is None else np.where(y == labels[output], 1, -1)
        shares = weights_or_ones(weights, X) * (1 if labels is None else np.where(targets > 0, boosts[output], 1))
        for time, row in enumerate(order, start=int(settings.time)):
            x = X[row]
            rate = settings.rate / (settings.delay + time) ** settings.power
            _apply_l1(w, applied, np.flatnonzero(x))
            loss, slope = row_loss(settings.loss, x @ w[:-1] + w[-1], targets[row], settings.epsilon)
            losses[output] += shares[row] * loss
            length = rate
            if settings.aggression == Aggression.SOFT and loss > 0:
                length = loss / (x @ x + 0.5 / rate)
            elif settings.aggression == Aggression.CAPPED and loss > 0 and x.any():
                length = min(rate, loss / (x @ x))
            else:
                length /= max(1, rate * shares[row] * settings.curvature * (x @ x + settings.intercept))
            w[:-1] *= max(0, 1 - rate * settings.l2)
            w -= length * slope * shares[row] * np.append(x, settings.intercept)
            applied[-1] += rate * settings.l1
            summed += w * (time >= settings.average_from)
        _apply_l1(w, applied, np.arange(X.shape[1]))
    return losses


def _same_order(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    yield Claim("order", compiled.order, expected.order)
    yield Claim("places left", compiled.result, expected.result)


@twin(_same_order, writes="order")
def swap_down(order: Array, draws: Array) -> int:
    """Steps of the Fisher-Yates shuffle, from the end. Returns how many places at the start are still to be shuffled.

    A draw is cut to the bits of the last open place, and is passed over if it lies beyond that place.
    """
    last = len(order) - 1
    for draw in draws.tolist():
        if (other := draw % 2 ** last.bit_length()) <= last:
            order[[other, last]] = order[[last, other]]
            last -= 1
    return last + 1
