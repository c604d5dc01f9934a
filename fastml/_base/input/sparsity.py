"""SciPy trusts a sparse matrix's indices, and so do the kernels. One that is out of range would crash either."""

from typing import TypeVar

from scipy import sparse
from sklearn import get_config

from fastml._backend import kernels
from fastml._typing import Array, Matrix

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
    width = X.shape[0] if X.format == "csc" else X.shape[-1] // (X.blocksize[1] if X.format == "bsr" else 1)
    valid, canonical = kernels.csr.examine(_side_by_side(wrapper.indices), _side_by_side(wrapper.indptr), width)
    if not valid:
        wrapper.check_format(full_check=True)  # which names the fault, unless the last pointer says "empty"
        raise ValueError("A sparse matrix's index pointers must not decrease.")
    wrapper.has_canonical_format = canonical
    return wrapper


def _side_by_side(values: Array) -> Array:
    return values if values.flags.c_contiguous and values.flags.aligned else values.copy()


def checked_csr(X: sparse.sparray) -> sparse.csr_array:
    """A CSR matrix whose buffers the kernels can read. Its rows' entries may be in any order, and may repeat."""
    X = checked_wrapper(X, sparse.csr_array)
    X.data, X.indices, X.indptr = map(_side_by_side, (X.data, X.indices, X.indptr))
    return X


def in_canonical_order(X: sparse.csr_array) -> sparse.csr_array:
    """With rising columns in each row, which text vectorisers and products do not give. X is never changed."""
    if X.has_canonical_format:
        return X
    if (rows := kernels.csr.sorted_rows(X.data, X.indices, X.indptr)) is None:
        X = X.copy()
        X.sum_duplicates()
        return X
    X = sparse.csr_array((*rows, X.indptr), X.shape)
    X.has_canonical_format = True
    return X


def as_configured(matrix: Matrix) -> Matrix:
    """CSR as a sparse array or a sparse matrix, as scikit-learn's ``sparse_interface`` asks."""
    return (sparse.csr_array if get_config().get("sparse_interface") == "sparray" else sparse.csr_matrix)(matrix)
