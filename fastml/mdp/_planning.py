"""Value iteration and policy iteration."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import bicgstab, spsolve

from fastml._backend import kernels, serial_blas
from fastml._base import rules
from fastml._base.driver import Step, iterate
from fastml._typing import Array, Data, Matrix
from fastml.mdp._model import read_model

ROUNDING = 1e-15  # of the largest value: no smaller change can be asked for
QUICK_MIXING = 100  # Krylov iterations that evaluate a policy if its chain mixes; one that does not factorises cheaply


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
        A bound on the values' error, as a share of the largest. With a discount of 1, on their last change.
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
    values, Q, endless = np.zeros(len(R)), np.empty_like(R), bool(P.sum(axis=1).all())
    reach = discount / (1 - discount) if discount < 1 else 1

    def steps() -> Iterator[Step]:
        """The answer lies between the new values plus ``reach`` times their least and their greatest change."""
        nonlocal values
        while True:
            before, values = values, kernels.graphs.backup(P, R, discount, values, Q)
            low, high = (values - before).min(), (values - before).max()
            if not (endless and discount < 1):
                low, high = min(low, 0, -high), max(high, 0, -low)
            shift = reach * (low + high) / 2
            converged = (high - low) / 2 <= max(tol / (reach or 1), 8 * ROUNDING) * abs(values + shift).max()
            if converged:
                values = kernels.graphs.backup(P, R, discount, values + shift, Q)
            yield Step(high - low, converged)

    cure = "Raise max_iter or tol." if discount < 1 else "With discount=1, some policy may earn rewards for ever."
    n_iter = len(iterate(steps(), max_iter=max_iter, label="value_iteration", verbose=0, cure=cure))
    return Solution(values, Q.argmax(axis=1), Q, n_iter)


def _evaluate(P: Matrix, rewards: Array, discount: float, guess: Array) -> Array:
    """Solve values = rewards + discount P values."""
    if isinstance(P, np.ndarray):
        return np.linalg.solve(np.eye(len(P)) - discount * P, rewards)
    system, scale = sparse.eye_array(len(rewards), format="csr") - discount * P, abs(rewards).max() or 1
    with serial_blas(), np.errstate(all="ignore"):
        values = scale * bicgstab(system, rewards / scale, guess / scale, rtol=1e-14, maxiter=QUICK_MIXING)[0]
    if abs(system @ values - rewards).max() <= 1000 * ROUNDING * abs(values).max():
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
    states, policy, values, Q = np.arange(len(R)), R.argmax(axis=1), np.zeros(len(R)), np.empty_like(R)

    def steps() -> Iterator[Step]:
        nonlocal values
        while True:
            values = _evaluate(P[states * R.shape[1] + policy], R[states, policy], discount, values)
            gains = kernels.graphs.backup(P, R, discount, values, Q) - Q[states, policy]
            better = gains > 1e4 * ROUNDING * abs(values).max()  # or equal actions would swap for ever
            policy[better] = Q[better].argmax(axis=1)
            yield Step(gains.max(), not better.any())

    n_iter = len(iterate(steps(), max_iter=max_iter, label="policy_iteration", verbose=0, cure="Raise max_iter."))
    return Solution(values, policy, Q, n_iter)
