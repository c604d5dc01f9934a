"""Value iteration and policy iteration."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lu_solve
from scipy.sparse.linalg import bicgstab

from fastml._backend import kernels, serial_blas
from fastml._base import rules
from fastml._base.driver import Step, iterate
from fastml._base.factorisations import lu_factor, spsolve
from fastml._typing import Array, Data, Matrix
from fastml.mdp._model import read_model

ROUNDING = 1e-15  # of a value: no smaller change can be asked for
MOST_KRYLOV = 100  # Krylov iterations that evaluate a policy if its chain mixes; one that does not factorises cheaply


class Solution(NamedTuple):
    """The best values (n_states,), an action in each state that gets them, and each action's value in each state.

    Examples
    --------
    >>> from fastml.mdp import value_iteration
    >>> value_iteration([[[1]]], [1], discount=0.5).values
    array([2.])
    """

    values: Array
    policy: Array
    q_values: Array
    n_iter: int


def value_iteration(
    transitions: Data, rewards: Data, discount: float = 0.95, *, tol: float = 1e-9, max_iter: int = 100_000
) -> Solution:
    """Solve a Markov decision process by repeating Bellman's backup.

    Parameters
    ----------
    transitions : array-like of shape (n_actions, n_states, n_states), or a sparse matrix for each action
        ``transitions[a][s, t]`` is the chance that action a leads from state s to state t. A row of zeros ends the
        episode.
    rewards : array-like of shape (n_states,) or (n_states, n_actions), or shaped like ``transitions``
        For being in a state, taking an action there, or making a transition. In the first two, -inf bars an action.
    discount : float, default=0.95
        1 is allowed if the best policy ends its episodes.
    tol : float, default=1e-9
        A bound on the values' error, as a share of their median size, apart from any reward that is earned at every
        step for ever. With a discount of 1, on their last change.
    max_iter : int, default=100_000

    Returns
    -------
    Solution

    Examples
    --------
    >>> from fastml.mdp import value_iteration
    >>> stay, move = [[1, 0], [0, 1]], [[0, 1], [1, 0]]
    >>> solution = value_iteration([stay, move], rewards=[0, 1], discount=0.9)
    >>> solution.policy, solution.values.round(6)
    (array([1, 0]), array([ 9., 10.]))
    """
    rules.SHARE.check("discount", discount)
    rules.NON_NEGATIVE.check("tol", tol)
    rules.integer(1).check("max_iter", max_iter)
    P, R = read_model(transitions, rewards)
    discount = float(discount)
    R, constant_value = _without_constant(P, R, discount)
    values = np.zeros(len(R))
    Q = np.empty_like(R)
    endless = bool(P.sum(axis=1).all())
    horizon = discount / (1 - discount) if discount < 1 else 1
    policy = R.argmax(axis=1)

    def steps() -> Iterator[Step]:
        """MacQueen's bounds: the answer is the new values plus ``horizon`` times a change in their range."""
        nonlocal values
        while True:
            before = values
            values = kernels.graphs.backup(P, R, discount, values, Q)
            changes = values - before
            sizes = abs(values)
            changes[abs(changes) <= 8 * ROUNDING * sizes] = 0
            low, high = changes.min(), changes.max()
            if not (endless and discount < 1):  # only the bound on the absolute change holds
                low, high = min(low, -high), max(high, -low)
            error = horizon * (high - low) / 2
            converged = error <= tol * sizes.max() and error <= tol * np.median(sizes)
            if converged:
                values = kernels.graphs.backup(P, R, discount, values + horizon * (low + high) / 2, Q)
            if discount == 1:  # undiscounted, waiting ties with the action that first earned the value
                _improve(policy, Q, values, 0)
            yield Step(error, converged)

    cure = "Raise max_iter or tol." if discount < 1 else "With discount=1, some policy may earn rewards for ever."
    n_iter = len(iterate(steps(), max_iter=max_iter, label="value_iteration", verbose=0, cure=cure))
    return Solution(values + constant_value, policy if discount == 1 else Q.argmax(axis=1), Q + constant_value, n_iter)


def _without_constant(P: Matrix, R: Array, discount: float) -> tuple[Array, float]:
    """The rewards less the part that every state's best one has, and that part's value.

    If no episode ends it changes no choice, but it would swell the values by which errors and ties are judged.
    """
    if discount == 1 or not P.sum(axis=1).all():
        return R, 0.0
    best = R.max(axis=1)
    constant = float(np.clip(0, best.min(), best.max()))
    return R - constant, constant / (1 - discount)


def _improve(policy: Array, Q: Array, best: Array, typical: float) -> None:
    """Change an action only for one that is better beyond rounding."""
    better = best - Q[np.arange(len(Q)), policy] > 1e3 * ROUNDING * (abs(best) + typical)
    policy[better] = Q[better].argmax(axis=1)


def _evaluate(P: Matrix, rewards: Array, discount: float, guess: Array) -> Array:
    """Solve values = rewards + discount P values."""
    if isinstance(P, np.ndarray):
        factor = lu_factor(np.eye(len(P)) - discount * P)
        values = lu_solve(factor, rewards)
        # A step of iterative refinement, so that a huge value leaves no rounding in the small ones.
        return np.asarray(values + lu_solve(factor, rewards + discount * (P @ values) - values))
    system = sparse.eye_array(len(rewards), format="csr") - discount * P
    scale = abs(rewards).max() or 1
    with serial_blas(), np.errstate(all="ignore"):
        values = scale * bicgstab(system, rewards / scale, guess / scale, rtol=1e-14, maxiter=MOST_KRYLOV)[0]
    if (abs(system @ values - rewards) <= 1e3 * ROUNDING * (abs(values) + np.median(abs(values)))).all():
        return np.asarray(values)
    return np.asarray(spsolve(system.tocsc(), rewards))


def policy_iteration(transitions: Data, rewards: Data, discount: float = 0.95, *, max_iter: int = 10_000) -> Solution:
    """Solve a Markov decision process exactly: find a policy's values, act greedily on them, and repeat.

    Parameters
    ----------
    transitions, rewards
        As for :func:`value_iteration`.
    discount : float, default=0.95
        Below 1, so that every policy has finite values.
    max_iter : int, default=10_000

    Returns
    -------
    Solution

    Examples
    --------
    >>> from fastml.mdp import policy_iteration
    >>> stay, move = [[1, 0], [0, 1]], [[0, 1], [1, 0]]
    >>> policy_iteration([stay, move], rewards=[0, 1], discount=0.9).values
    array([ 9., 10.])
    """
    rules.number("in [0, 1); for 1, use value_iteration", rules.FRACTION.allows).check("discount", discount)
    rules.integer(1).check("max_iter", max_iter)
    P, R = read_model(transitions, rewards)
    discount = float(discount)
    R, constant_value = _without_constant(P, R, discount)
    states = np.arange(len(R))
    policy = R.argmax(axis=1)
    values = np.zeros(len(R))
    Q = np.empty_like(R)

    def steps() -> Iterator[Step]:
        nonlocal values
        tried: set[int] = set()
        while True:
            values = _evaluate(P[states * R.shape[1] + policy], R[states, policy], discount, values)
            best = kernels.graphs.backup(P, R, discount, values, Q)
            tried.add(hash(policy.tobytes()))
            _improve(policy, Q, best, float(np.median(abs(values))))
            yield Step((best - values).max(), hash(policy.tobytes()) in tried)

    n_iter = len(iterate(steps(), max_iter=max_iter, label="policy_iteration", verbose=0, cure="Raise max_iter."))
    return Solution(values + constant_value, policy, Q + constant_value, n_iter)
