"""SciPy trusts a sparse matrix's indices, and so do the kernels. One that is out of range would crash either."""

from typing import TypeVar

import numpy as np
from scipy import sparse
from sklearn import get_config

from fastml._typing import Matrix

Value = TypeVar("Value")


def check_sparse_indices(value: Value) -> Value:
    """The value itself, unless it is a sparse matrix whose indices are out of range."""
    if hasattr(value, "format") and sparse.issparse(value):  # the first is several times as quick to say no
        _check(value)
    return value


def _check(X: sparse.sparray) -> None:
    """On a new wrapper around the same buffers, since SciPy's checks may change the matrix."""
    if X.format == "coo":
        sparse.coo_array((X.data, X.coords), X.shape)
    elif X.format in ("csr", "csc", "bsr"):
        checked_wrapper(X, type(X))


def checked_wrapper(X: sparse.sparray, container: type[sparse.sparray]) -> sparse.sparray:
    """A new matrix around the same compressed buffers, so that SciPy's checks and cached flags never touch X."""
    wrapper = container((X.data, X.indices, X.indptr), X.shape)
    wrapper.check_format(full_check=True)
    if X.indptr[-1] <= 0 and np.any(X.indptr):  # SciPy looks no further if the last pointer says "empty"
        raise ValueError("A sparse matrix's index pointers must not decrease.")
    return wrapper


def as_configured(matrix: Matrix) -> Matrix:
    """CSR as a sparse array or a sparse matrix, as scikit-learn's ``sparse_interface`` asks."""
    return (sparse.csr_array if get_config().get("sparse_interface") == "sparray" else sparse.csr_matrix)(matrix)
