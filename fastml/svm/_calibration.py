"""From the decision values of pairs of classes to probabilities."""

import numpy as np
from scipy.special import expit

from fastml._typing import Array

LEAST_PROBABILITY = 1e-7  # for a pair, so that the coupled system stays regular


def fit_sigmoid(decisions: Array, positive: Array, weights: Array) -> Array:
    """Platt's (A, B) in P(positive) = 1 / (1 + exp(A decision + B)), by Newton's method on his smoothed targets."""
    weights = weights / min(1, weights.mean())  # weights that sum to 1 must not be swamped by the smoothing
    positives, negatives = weights[positive].sum(), weights[~positive].sum()
    targets = np.where(positive, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    unit = float(abs(decisions).max()) or 1.0
    Z = np.column_stack([decisions / unit, np.ones(len(decisions))])

    def cost(theta: Array) -> float:
        return float(weights @ (np.logaddexp(0, Z @ theta) - (1 - targets) * (Z @ theta)))

    prior = np.array([0, np.log((negatives + 1) / (positives + 1))])
    theta = prior.copy()
    for _ in range(100):
        p = expit(-Z @ theta)
        gradient = Z.T @ (weights * (targets - p))
        step = np.linalg.lstsq(Z.T * (weights * p * (1 - p)) @ Z, gradient)[0]
        current = cost(theta)
        if gradient @ step <= 1e-12 * current:  # the squared Newton decrement
            break
        while cost(theta - step) > current:
            step /= 2
        theta -= step
    # A slope of the wrong sign is an artefact of the folds. The machine then says nothing, and the prior stands.
    return np.asarray(theta / [unit, 1]) if theta[0] < 0 else prior


def couple(first_wins: Array, classes: int) -> Array:
    """Class probabilities p from r[i, j] = P(i | i or j), for the pairs i < j (Wu, Lin and Weng, 2004).

    p minimises the sum of (r[j, i] p[i] - r[i, j] p[j])^2 on the simplex, which is one linear system for each row.
    """
    first_wins = first_wins.clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
    if classes == 2:
        return np.hstack([first_wins, 1 - first_wins])
    i, j = np.triu_indices(classes, 1)
    own = np.arange(classes)
    r = np.zeros((len(first_wins), classes, classes))
    r[:, i, j] = first_wins
    r[:, j, i] = 1 - first_wins
    Q = -r * r.transpose(0, 2, 1)
    Q[:, own, own] = (r**2).sum(axis=1)
    # On the simplex, adding 1 to every entry changes the cost by a constant, and it makes Q invertible.
    p = np.linalg.solve(Q + 1, np.ones(classes)).clip(np.finfo(float).tiny)
    return np.asarray(p / p.sum(axis=1, keepdims=True))
