"""When Newton's method stops, and how its line search backtracks."""

from collections.abc import Iterator

import numpy as np

from fastml.reference._twin import Claim, Run, twin


def _same(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    yield Claim("result", compiled.result, expected.result, 1e-9 * np.abs(np.asarray(expected.result, float)))


@twin(_same)
def cost_noise(first_loss: float, cost: float, quadratic: bool) -> float:
    """The rounding error of a cost that was reached from this first loss."""
    scale = max(first_loss, cost)
    return float(1e-15 * np.sqrt(scale) * np.sqrt(cost)) if quadratic else 1e-14 * scale


@twin(_same)
def is_small(decrement: float, cost: float, tolerance: float, noise: float) -> bool:
    """Whether half the squared Newton decrement is below this share of the cost, or below its rounding."""
    return decrement / 2 <= max(tolerance * cost, noise)


@twin(_same)
def judge_step(move: float, decrement: float, previous: float, noise: float) -> tuple[bool, bool, bool]:
    """Whether a step of small decrement is the last, moves some score far, and heads for an optimum at infinity."""
    far = move > 0.5
    return not far or decrement <= 10 * noise, far, far and decrement > previous / 10


@twin(_same)
def next_length(length: float, cost: float, trial: float, decrement: float, noise: float) -> float:
    """0 if Armijo's condition holds; otherwise the minimum of the parabola that is known, within safeguards."""
    fall = decrement * length
    if trial <= cost - 1e-4 * fall + noise:
        return 0
    return length * float(np.clip(fall / (2 * (trial - cost + fall)), 0.1, 0.5) if np.isfinite(trial) else 0.1)
