"""The four shapes that mixtures and hidden Markov models give their covariances."""

import numpy as np

from fastml._base import rules
from fastml._base.stats.moments import diagonals, per_mass
from fastml._typing import Array, Data

RULE = rules.one_of("full", "tied", "diag", "spherical")


def is_full(kind: str) -> bool:
    return kind in ("full", "tied")


def estimate(kind: str, scatter: Array, mass: Array, extra_scatter: Array | float = 0, extra_mass: float = 0) -> Array:
    """The likeliest covariances of this kind, one for each component. A prior brings the extra scatter and mass."""
    if kind == "tied":
        return np.array([(scatter.sum(axis=0) + extra_scatter) / (mass.sum() + extra_mass)] * len(mass))
    covariances = per_mass(scatter + extra_scatter, mass + extra_mass)
    if kind == "spherical":
        covariances[:] = covariances.mean(axis=2, keepdims=True)
    return covariances


def as_diagonal(kind: str, variances: Array) -> Array:
    """One variance for each column, as a term to add to a covariance of this kind."""
    if kind == "spherical":
        return np.full((1, len(variances)), variances.mean())
    return np.diag(variances) if is_full(kind) else variances[None]


def without_constants(kind: str, variances: Array, varying: Array) -> Array:
    """A constant column's variance is a stand-in, with no unit. One variance for all columns must not take it in."""
    return variances * varying if kind == "spherical" and varying.any() else variances


def compact(kind: str, matrices: Array) -> Array:
    """In the shape that users see."""
    return np.array({"full": matrices, "tied": matrices[0], "diag": matrices[:, 0]}.get(kind, matrices[:, 0, 0]))


def expand(kind: str, given: Data, k: int, d: int, name: str) -> Array:
    """From the shape that users see."""
    shape = {"full": (k, d, d), "tied": (d, d), "diag": (k, d), "spherical": (k,)}[kind]
    array = np.asarray(given, float)
    if array.shape != shape:
        raise ValueError(f"With covariance_type={kind!r}, {name} must have shape {shape}; got {array.shape}.")
    array = np.array(
        np.broadcast_to(array, (k, d, d)) if is_full(kind) else np.ones((k, 1, d)) * array.reshape(k, 1, -1)
    )
    if not (np.isfinite(array).all() and (diagonals(array) > 0).all()):
        raise ValueError(f"{name} must be finite and positive definite.")
    return array


def free_parameters(kind: str, k: int, d: int) -> int:
    return {"full": k * d * (d + 1) // 2, "tied": d * (d + 1) // 2, "diag": k * d, "spherical": k}[kind]
