"""Least squares from products with X alone, for a sparse matrix too wide for its Gram matrix."""

from collections.abc import Iterator

import numpy as np

from fastml._backend import kernels
from fastml._base.driver import Step, iterate
from fastml._base.statistics import column_spread
from fastml._solvers.normal_equations import Design
from fastml._solvers.quasi_newton import minimize
from fastml._typing import Array

LOOSEST = 1e-9  # on the relative gradient, so that a sparse matrix gives the answer that its dense copy does
ORDINARY_SCALES = 100  # without a penalty, columns within this factor of the median keep their units
CURE = "Raise max_iter, or add a penalty with Ridge."


class ImplicitDesign:
    """The centring is algebra on the products, so X stays sparse."""

    def __init__(self, design: Design) -> None:
        self.design = design
        weight, mean, variance = column_spread(design.X, design.weights)
        self.mean = mean * design.intercept
        self.target_mean = column_spread(design.Y, design.weights).mean * design.intercept
        self.squares = weight * (variance + (mean - self.mean) ** 2)
        self.varies = self.squares > 0

    def gradient(self, w: Array, y: Array | None, alpha: float) -> tuple[float, Array]:
        """Half the penalised sum of squares at w, and its gradient. Without y, that is the Hessian times w."""
        X, shift = self.design.X, -float(np.einsum("i,i", self.mean, w))
        sums = kernels.columns.normal_product(X, self.design.weights, y, w, shift, np.zeros(1, X.dtype))
        gradient = (sums[:-2] - sums[-2] * self.mean) * self.varies + alpha * w
        return (sums[-1] + alpha * float(np.einsum("i,i", w, w))) / 2, gradient

    def curvatures(self, alpha: float, unique: bool) -> Array:
        """The diagonal preconditioner. It changes which answer has least norm, so it is used sparingly if many tie."""
        squares = np.where(self.varies, self.squares + alpha, 1)
        if unique or not self.varies.any():
            return squares
        ratio = squares / np.median(squares[self.varies])
        return np.where((ratio > ORDINARY_SCALES**2) | (ratio < ORDINARY_SCALES**-2), ratio, 1)

    def steps(self, w: Array, y: Array, alpha: float, tol: float) -> Iterator[Step]:
        # einsum, unlike @, wakes no BLAS threads to compete with the kernel's.
        curvatures, units = self.curvatures(alpha, alpha > 0), self.curvatures(alpha, True)
        cost, gradient = self.gradient(w, y, alpha)
        enough = tol**2 * (gradient**2 / units).sum()
        direction = -gradient / curvatures
        slope = np.einsum("i,i", gradient, direction)
        while (gradient**2 / units).sum() > enough:
            change = self.gradient(direction, None, alpha)[1]
            length = -slope / np.einsum("i,i", direction, change)
            w += length * direction
            gradient += length * change
            cost += length * slope / 2
            previous, slope = slope, -(gradient**2 / curvatures).sum()
            direction = slope / previous * direction - gradient / curvatures
            yield Step(cost, False)
        yield Step(cost, True)

    def solve(self, alpha: float, target: int, positive: bool, tol: float, max_iter: int | None) -> tuple[Array, int]:
        """[w, b], and the iterations that it took."""
        y, w = self.design.Y[:, target] - self.target_mean[target], np.zeros(len(self.mean))
        limit, tol = max_iter or max(1000, 10 * min(self.design.X.shape)), min(tol, LOOSEST)
        if positive:
            size = np.sqrt(self.gradient(w, y, alpha)[0]) or 1.0
            unit = size / np.sqrt(self.curvatures(alpha, True))

            def scaled(shares: Array) -> tuple[float, Array]:
                cost, gradient = self.gradient(unit * shares, y, alpha)
                return cost / size**2, unit * gradient / size**2

            shares, history = minimize(scaled, w, tol=tol, max_iter=limit, label="Least squares", cure=CURE, floor=0)
            w = unit * shares
        else:
            steps = self.steps(w, y, alpha, tol)
            history = iterate(steps, max_iter=limit, label="Least squares", verbose=False, cure=CURE)
        return np.append(w, self.target_mean[target] - self.mean @ w), len(history)
