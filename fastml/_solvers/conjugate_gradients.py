"""Preconditioned conjugate gradients."""

from collections.abc import Callable, Iterator

import numpy as np

from fastml._typing import Array


def inner(a: Array, b: Array) -> float:
    """Unlike ``@``, this wakes no BLAS threads to compete with the kernels'."""
    return float(np.einsum("i,i", a.ravel(), b.ravel()))


def conjugate_gradients(
    product: Callable[[Array], Array], solve: Callable[[Array], Array], x: Array, gradient: Array
) -> Iterator[tuple[float, Array]]:
    """Move x, in place, towards the minimum of the quadratic with this gradient at x and these Hessian products.

    Yields the quadratic's fall in each step, and the new gradient. It ends when there is no curvature left to use.
    """
    direction = -solve(gradient)
    size = -inner(gradient, direction)
    while size > 0:
        change = product(direction)
        curvature = inner(direction, change)
        if not curvature > 0:
            return
        x += size / curvature * direction
        gradient = gradient + size / curvature * change
        yield size**2 / curvature / 2, gradient
        steepest = solve(gradient)
        previous, size = size, inner(gradient, steepest)
        direction = size / previous * direction - steepest
