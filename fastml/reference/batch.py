"""Many linear models over one X, each of its own weighted rows."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from fastml._types.batch import LinearCost, Problems
from fastml._types.enums import Family, Link
from fastml._typing import Array, Matrix
from fastml.reference import active_set, glm
from fastml.reference._twin import Claim, Run, dense, twin, weights_or_ones


class _Problem(NamedTuple):
    """Coefficients (outputs, d + 1) apply to Z = [X - origin, 1]."""

    model: LinearCost
    origin: Array
    Z: Array
    y: Array
    weights: Array
    offset: Array
    classes: Array  # those that it has

    @property
    def strengths(self) -> tuple[Array, Array]:
        shares = np.append(np.ones(len(self.origin)), 0) * (self.weights.sum() if self.model.per_weight else 1)
        return self.model.l1 * shares, self.model.l2 * shares

    def terms(self, W: Array) -> tuple[float, Array, Array]:
        """The cost, and each row's slopes (n, k) and curvatures (n, k, k)."""
        z = self.Z @ W.T + self.offset[:, None]
        if len(W) == 1:
            values, slopes, curvatures = glm.terms(self.model.loss, z, self.y[:, None])
            values, curvatures = values[:, 0], curvatures[:, :, None]
        else:
            P, chosen = softmax(z, axis=1), np.eye(len(W))[self.y.astype(int)]
            values, slopes = logsumexp(z, axis=1) - (chosen * z).sum(axis=1), P - chosen
            curvatures = P[:, :, None] * (np.eye(len(W)) - P[:, None])
        l1, l2 = self.strengths
        return float(self.weights @ values + (l1 * abs(W) + l2 / 2 * W**2).sum()), slopes, curvatures


def _problems(given: Run) -> Iterator[_Problem | None]:
    """None for one that is invalid."""
    (starts, listed, counts), model = given.problems, given.model
    for start, stop in pairwise(starts):
        rows = np.arange(stop - start) if listed is None else listed[start:stop]
        repeats = np.ones(len(rows)) if counts is None else counts[start:stop]
        rows, repeats = rows[repeats > 0], repeats[repeats > 0]
        X, y, weights = dense(given.X[rows]), given.y[rows], weights_or_ones(given.weights, given.X)[rows] * repeats
        offset = np.zeros(len(rows)) if given.offset is None else given.offset[rows]
        valid = np.isfinite(X.sum() + y.sum() + weights.sum() + offset.sum()) and weights.any() and weights.min() >= 0
        X, y, offset, weights = (values[weights > 0] for values in (X, y, offset, weights))
        classes, codes = np.unique(y, return_inverse=True)
        if not valid or stop - start > given.most_rows or (model.classes and len(classes) < 2):
            yield None
            continue
        if model.balanced:
            weights = weights * weights.sum() / len(classes) / np.bincount(codes, weights)[codes]
        origin = np.median(X, axis=0) * model.intercept
        Z = np.column_stack([X - origin, np.full(len(X), float(model.intercept))])
        yield _Problem(model, origin, Z, codes * 1.0 if model.classes else y, weights, offset, classes.astype(int))


def _least_squares(problem: _Problem) -> tuple[Array, int] | None:
    """The answer of least norm, and the rank; or None if the rank is in doubt."""
    X, y, weights, model = problem.Z[:, :-1], problem.y, problem.weights, problem.model
    mean, level = (np.average(values, 0, weights) * model.intercept for values in (X, y))
    A = np.vstack([np.sqrt(weights[:, None]) * (X - mean), np.sqrt(model.l2) * np.eye(len(mean))])
    w, _, rank, values = np.linalg.lstsq(A, np.append(np.sqrt(weights) * (y - level), 0 * mean), rcond=1e-12)
    lengths = np.linalg.norm(A, axis=0)
    unit_rank = np.linalg.matrix_rank(A / np.where(lengths > 0, lengths, 1), 1e-12)
    if rank != unit_rank or (rank and values[rank - 1] < 1e-5 * values[0]):
        return None
    return np.append(w, level - mean @ w)[None], rank


def _newton_step(problem: _Problem, W: Array) -> tuple[Array, bool]:
    """The minimum of the quadratic model, and whether it is the only one."""
    cost, slopes, curvatures = problem.terms(W)
    l1, l2 = (np.tile(strengths, len(W)) for strengths in problem.strengths)
    gradient = (slopes.T * problem.weights @ problem.Z).ravel() + l2 * W.ravel()
    H = np.einsum("i,iab,ij,il->ajbl", problem.weights, curvatures, problem.Z, problem.Z, optimize=True)
    H = H.reshape(W.size, W.size) + np.diag(l2)
    is_slope = np.arange(W.size) % W.shape[1] < W.shape[1] - 1
    free = H.diagonal() > 0
    if len(W) > 1:  # a softmax ignores what its classes share
        free[: W.shape[1]] &= (l1 + l2 > 0)[: W.shape[1]]
    w = W.ravel().copy()
    if problem.model.l1 or problem.model.positive:
        floor = np.where(is_slope & problem.model.positive, 0, -np.inf)
        active_set.sweep_coordinates(H + np.diag(H.diagonal() == 0), l1, floor, w, gradient, 300, 1e-18 * cost)
        if problem.model.l1:
            free &= (w != 0) | ~is_slope
    else:
        w[free] -= np.linalg.lstsq(H[np.ix_(free, free)], gradient[free])[0]
    lengths = np.sqrt(H.diagonal()[free])
    unique = not free.any() or np.linalg.cond(H[np.ix_(free, free)] / lengths / lengths[:, None]) < 1e9
    return w.reshape(W.shape) - W, bool(unique)


def _newton(problem: _Problem, history: Array) -> tuple[Array, int] | None:
    """The optimum and the steps to it, or None if there is no single one to be found."""
    model, link = problem.model, problem.model.loss.link
    W = np.zeros((len(problem.classes) if model.classes and len(problem.classes) > 2 else 1, problem.Z.shape[1]))
    mean = np.average(problem.y, weights=problem.weights)
    if model.loss.family == Family.TWEEDIE and (model.loss.shape or link != Link.IDENTITY):
        if not mean > 0:
            return None
        level = np.log(mean) if link == Link.LOG else mean if link == Link.IDENTITY else 1 / mean
        W[0, -1] = (level - problem.offset.min()) * model.intercept
    for iteration in range(1, model.max_iter + 1):
        cost = problem.terms(W)[0]
        if not np.isfinite(cost):
            return None
        step, unique = _newton_step(problem, W)
        if not np.isfinite(step).all():
            return None
        last = abs(problem.Z @ step.T).max() <= 1e-8 * (1 + abs(problem.Z @ W.T).max())
        while not last and not problem.terms(W + step)[0] <= cost + 1e-13 * abs(cost):
            step /= 2
        W = W + step
        history[iteration - 1] = problem.terms(W)[0] / problem.weights.sum()
        if last:
            return (W, iteration) if unique else None
    return None


def _for_all_classes(problem: _Problem, W: Array) -> Array:
    W = np.column_stack([W[:, :-1], W[:, -1] - W[:, :-1] @ problem.origin])
    if problem.model.classes <= 2:
        return W
    table = np.zeros((problem.model.classes, W.shape[1]))
    table[:, -1] = -np.inf
    table[problem.classes] = np.vstack([0 * W, W]) if len(W) == 1 else W - W.mean(0) * (sum(problem.strengths) == 0)
    return table


def _for_own_classes(problem: _Problem, table: Array) -> Array:
    W = table if len(table) == 1 else table[problem.classes[int(len(problem.classes) == 2) :]]
    return np.column_stack([W[:, :-1], W[:, -1] + W[:, :-1] @ problem.origin])


def _same_costs(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    """Either may decline a hard problem, and the paths differ. So where both answer, the least costs must agree."""
    for b, problem in enumerate(_problems(given)):
        if problem is None:
            yield Claim("iterations of an invalid problem", compiled.result[1][b], 0)
        elif compiled.result[1][b] and expected.result[1][b]:
            found, wanted = (_for_own_classes(problem, run.result[0][b]) for run in (compiled, expected))
            cost = problem.terms(wanted)[0]
            slack = (1e-9 + 10 * given.model.tolerance) * cost + 1e-12 * problem.weights @ (1 + problem.y**2)
            yield Claim("cost", max(problem.terms(found)[0], cost), cost, slack)
            if given.history is not None and not given.model.closed_form:
                last = compiled.history[b, compiled.result[1][b] - 1]
                yield Claim("last cost in the history", last * problem.weights.sum(), cost, slack)
            if given.model.closed_form:
                yield Claim("coefficients", found, wanted, 1e-6 * abs(wanted).max() + 1e-12)


@twin(_same_costs, writes="history")
def fit_linear(
    X: Matrix,
    y: Array,
    weights: Array | None,
    offset: Array | None,
    problems: Problems,
    model: LinearCost,
    start: Array | None,
    most_rows: int,
    history: Array | None = None,
) -> tuple[Array, Array, Array]:
    """Minimise the model's cost on each problem's rows. Returns W (problems, outputs, d + 1), iterations and ranks.

    A problem that is declined, as one of over ``most_rows`` is, has 0 iterations and NaN. A class that a problem lacks
    has the intercept -inf. A rank holds only without a penalty. ``start`` is a hint, which changes no optimum.
    ``history`` gets the cost per unit of weight after each of Newton's iterations.
    """
    count = len(problems.starts) - 1
    W = np.full((count, model.classes if model.classes > 2 else 1, X.shape[1] + 1), np.nan)
    iterations, ranks = np.zeros((2, count), np.int32)
    given = Run(X=X, y=y, weights=weights, offset=offset, problems=problems, model=model, most_rows=most_rows)
    with np.errstate(all="ignore"):
        for b, problem in enumerate(_problems(given)):
            costs = np.empty(model.max_iter) if history is None else history[b]
            if problem and (found := _least_squares(problem) if model.closed_form else _newton(problem, costs)):
                W[b] = _for_all_classes(problem, found[0])
                varying = problem.Z[:, :-1].any(axis=0).sum()
                iterations[b], ranks[b] = (1, found[1]) if model.closed_form else (found[1], varying)
    return W, iterations, ranks


def _same_scores(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    sizes = own_scores(abs(given.X), given.codes, abs(given.W))
    yield Claim("scores", compiled.result, expected.result, 1e-13 * sizes)


@twin(_same_scores)
def own_scores(X: Matrix, codes: Array, W: Array) -> Array:
    """W[codes[i]] [X[i], 1] for each row i, of shape (n, outputs)."""
    return np.ascontiguousarray(np.einsum("icj,ij->ic", W[codes, :, :-1], dense(X)) + W[codes, :, -1])
