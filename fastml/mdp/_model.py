"""From transitions and rewards as users hold them to the kernel's layout."""

import numpy as np
from scipy import sparse

from fastml._base.input.features import as_matrix, to_dense
from fastml._base.input.sparsity import check_sparse_indices
from fastml._typing import Array, Data, Matrix


def _stacked(tables: Data, name: str) -> Matrix:
    """A row for each state and action, in that order, from a square matrix for each action."""
    if sparse.issparse(tables) or not len(tables) or any(np.ndim(table) != 2 for table in tables):
        raise ValueError(f"{name} must hold a (states, states) matrix for each action.")
    matrices = [as_matrix(table, name).astype(float, copy=False) for table in tables]
    states, actions = matrices[0].shape[1], len(matrices)
    if shapes := {matrix.shape for matrix in matrices} - {(states, states)}:
        raise ValueError(f"{name} must have shape (actions, states, states); one action's is {shapes.pop()}.")
    if all(isinstance(matrix, np.ndarray) for matrix in matrices):
        return np.stack(matrices, axis=1).reshape(-1, states)
    order = np.arange(states * actions).reshape(actions, states).T.ravel()
    return as_matrix(sparse.vstack(list(map(sparse.csr_array, matrices)), "csr")[order], name)


def read_model(transitions: Data, rewards: Data) -> tuple[Matrix, Array]:
    """The transitions as (states * actions, states), and the expected rewards as (states, actions)."""
    P = _stacked(transitions, "transitions")
    states = P.shape[1]
    actions = P.shape[0] // P.shape[1]
    totals = P.sum(axis=1)
    if P.min() < 0:
        raise ValueError("transitions must not be negative.")
    if (wrong := (abs(totals - 1) > 1e-5) & (totals != 0)).any():
        state, action = divmod(int(wrong.argmax()), actions)
        raise ValueError(
            f"transitions[{action}][{state}] sums to {totals[wrong][0]:g}. Each row must sum to 1, or to 0 where the "
            "episode ends."
        )
    if abs(totals - totals.round()).max() > 1e-14:  # rounded probabilities would act as another discount
        P = as_matrix(sparse.diags_array(1 / np.where(totals > 0, totals, 1)) @ P)
    if isinstance(rewards, list | tuple | np.ndarray) and any(np.ndim(part) == 2 for part in rewards[:1]):
        each = _stacked(rewards, "rewards")
        if each.shape != P.shape:
            raise ValueError("rewards for each transition must have the shape of transitions.")
        return P, np.asarray((P * each).sum(axis=1)).reshape(states, actions)
    R = np.array(to_dense(check_sparse_indices(rewards)) if sparse.issparse(rewards) else rewards, float)
    if R.shape not in ((states,), (states, actions)):
        raise ValueError(
            f"rewards must have shape {(states,)}, {(states, actions)} or that of transitions; got {R.shape}."
        )
    R = np.ascontiguousarray(np.broadcast_to(R.reshape(states, -1), (states, actions)))
    if not np.isfinite(R.max(axis=1)).all():
        raise ValueError("rewards must be finite, or -inf to bar an action; and each state needs an action.")
    return P, R
