"""The decision functions of several machines that have one kernel and one training set."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from fastml._backend import kernels
from fastml._base.input.features import as_matrix, same_storage, to_dense
from fastml._types.arguments import Kernel
from fastml._typing import Array, Matrix


def merged_expansion(models: Sequence[Any], X: Matrix) -> list[Array]:
    """Each model's decision values, from one sum over the support vectors of all. They have as many problems each."""
    first = models[0]
    n = first.shape_fit_[0]
    outputs = first._layout()[1]
    groups = np.arange(len(outputs))
    keys = [groups.repeat(np.diff(model._layout()[0])) * n + model.support_ for model in models]
    union, merged = np.unique(np.concatenate(keys), return_inverse=True)  # group by group, as the kernel wants them
    own_places = np.split(merged, np.cumsum([len(own) for own in keys[:-1]], dtype=int))

    dtype = float if any(model._precise for model in models) else np.result_type(X.dtype, first.support_vectors_.dtype)
    coefficients = np.zeros((len(models), outputs.shape[1], len(union)), dtype)
    known = np.zeros(len(union), bool)
    vectors = []
    places = []
    for model, at, own_coefficients in zip(models, own_places, coefficients, strict=True):
        own_coefficients[:, at] = to_dense(model.dual_coef_)
        new = np.flatnonzero(~known[at])
        known[at] = True
        vectors.append(model.support_vectors_[new])
        places.append(at[new])
    stacked = np.vstack(vectors) if isinstance(vectors[0], np.ndarray) else sparse.vstack(vectors, "csr")
    Y = as_matrix(stacked[np.concatenate(places).argsort()], finite=False)

    problems = len(first.intercept_)
    sums = kernels.pairwise.kernel_expansion(
        *same_storage(X, Y, dtype),
        Kernel._make(first._kernel),
        coefficients.reshape(-1, len(union)),
        union.searchsorted(np.append(groups, len(groups)) * n),
        np.hstack([outputs + problems * place for place in range(len(models))]),
    )
    return [own + model.intercept_ for own, model in zip(np.hsplit(sums, len(models)), models, strict=True)]
