"""The scatter of a sparse matrix, whose common and rare columns take different routes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastml
from fastml._backend import kernels


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("n", "shares"),
    [
        pytest.param(5000, [0.9] * 11 + [0.03] * 90, id="few rare entries a row"),
        pytest.param(300, [0.6] * 30 + [0.2] * 400, id="more entries than a block holds"),
        pytest.param(200, [0.002] * 50, id="empty rows"),
    ],
)
def test_scatter_is_the_dense_product_on_any_threads(n, shares, dtype):
    random = np.random.default_rng(0)
    d = len(shares)
    X = (random.normal(size=(n, d)) * (random.random((n, d)) < random.permutation(shares))).astype(dtype)
    Y, weights = random.normal(size=(n, 2)), random.normal(size=n)
    origin = (np.arange(d) % 40 == 3).astype(dtype)
    Z = np.column_stack([X.astype(float) - origin, Y - Y[0], np.ones(n)])
    found = []
    for threads in (1, 2):
        with fastml.config(n_threads=threads):
            found.append(kernels.moments.scatter(sparse.csr_array(X), Y, weights, origin, Y[0]))
    assert_array_equal(*found)
    assert_allclose(found[0], Z.T * weights @ Z, rtol=0, atol=1e-14 * n)
