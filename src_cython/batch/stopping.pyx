"""When Newton's method stops, and how its line search backtracks: for one fit and for each problem of a batch alike.

`decrement` is the squared Newton decrement, g' H^-1 g, and `noise` is the rounding error of a cost.
"""

from libc.math cimport isfinite, sqrt


cdef double ARMIJO = 1e-4  # the Armijo constant: the share of the first-order decrease that a step must achieve
cdef double ROUNDING = 1e-14  # of the first cost: a smaller decrease cannot be seen
cdef double LONG_MOVE = 0.5  # of a score; towards an optimum at infinity, each Newton step moves one by at least 1


cpdef double cost_noise(double first_loss, double cost, bint quadratic) noexcept nogil:
    """The rounding error of a cost that was reached from this first loss."""
    cdef double scale = max(first_loss, cost)  # a warm start's penalty may be vast, and leaves no rounding behind
    if quadratic:  # residuals are rounded, and only then squared
        return ROUNDING / 10 * sqrt(scale) * sqrt(cost)
    return ROUNDING * scale


cpdef bint is_small(double decrement, double cost, double tolerance, double noise) noexcept nogil:
    """Whether what is left to remove is below this share of the cost, or below its rounding."""
    return decrement <= 2 * max(tolerance * cost, noise)


cpdef (bint, bint, bint) judge_step(double move, double decrement, double previous, double noise) noexcept nogil:
    """Of a step with a small decrement, which moves no score by more than `move`: whether it is the last, whether it
    moves some score far, and whether it heads for an optimum at infinity."""
    cdef bint moves_far = move > LONG_MOVE
    # A row whose score is moving far hides what else could be gained, until its curvature has faded.
    cdef bint last = not moves_far or decrement <= 10 * noise
    # Decrements fall quadratically near a minimum, but only geometrically towards one at infinity.
    cdef bint runaway = moves_far and decrement > previous / 10
    return last, moves_far, runaway


cpdef double next_length(double length, double cost, double trial, double decrement, double noise) noexcept nogil:
    """0 if a step of this length, which led to the cost `trial`, meets Armijo's condition. Otherwise a shorter one."""
    cdef double predicted = decrement * length
    if trial <= cost - ARMIJO * predicted + noise:
        return 0
    # Go to the minimum of the parabola through the two costs and the first slope, within safeguards.
    cdef double shrink = predicted / (2 * (trial - cost + predicted)) if isfinite(trial) else 0
    return length * min(max(shrink, 0.1), 0.5)
