"""Every kernel against its twin, on the instruction set that this process loaded."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array

import fastml
from fastml._backend import kernels, serial_blas
from fastml.selfcheck.exercises import EXERCISES, Case


@pytest.fixture(scope="module", autouse=True)
def twins_leave_the_cores_free():
    with serial_blas():
        yield


def sizes(*edges):
    """1, and each edge of a vector, tile or block with its neighbours."""
    return st.sampled_from([1, 2, 3, *(edge + offset for edge in edges for offset in (-1, 0, 1))])


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", EXERCISES)
@settings(max_examples=8, derandomize=True, deadline=None, database=None)
@given(
    n=sizes(6, 8, 16, 48, 64, 128, 256),
    d=sizes(4, 8, 16, 24, 32, 48, 128),
    k=sizes(4, 6, 8, 16, 32, 64, 128),
    sparse=st.booleans(),
    seed=st.integers(0, 999),
)
@example(n=1, d=1, k=1, sparse=True, seed=0)
@example(n=1100, d=50, k=7, sparse=False, seed=0)  # enough work for two threads, and several parts
@example(n=1030, d=131, k=5, sparse=True, seed=0)
def test_kernel_agrees_with_its_twin(name, dtype, threads, n, d, k, sparse, seed):
    with fastml.config(backend="checked", n_threads=threads):
        EXERCISES[name](Case(n, d, k, dtype, sparse, np.random.default_rng(seed)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("name", "n", "d", "k"),
    [
        ("pairwise.kernel_matrix", 50, 1100, 300),  # several panels
        ("pairwise.kernel_expansion", 300, 1100, 50),
        ("moments.scatter", 600, 410, 2),  # threads share one part's squares
        ("assignment.reassign", 300, 5, 260),  # one bound, tightened
        ("assignment.reassign", 300, 300, 40),  # direct distances
        ("backprop.train", 1300, 300, 60),  # threads, and batches of several chunks
        ("residuals.residual_gradient", 9000, 9, 1),
    ],
)
def test_paths_that_only_large_shapes_take(name, n, d, k, dtype, rng):
    with fastml.config(backend="checked", n_threads=2):
        EXERCISES[name](Case(n, d, k, dtype, False, rng))


@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_the_scatter_of_no_columns_is_the_total_weight(form):
    """A lasso whose penalty keeps out every column asks for it."""
    nothing = np.empty((3, 0))
    with fastml.config(backend="checked"):
        found = kernels.moments.scatter(form(nothing), nothing, np.array([1.0, 4, 9]), np.empty(0), np.empty(0))
    assert found.tolist() == [[14]]
