"""The two steps of a tall PCA: the float32 scatter, and its largest eigenpairs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastml
from fastml._backend import kernels
from fastml._solvers.spectral.eigen import top_eigenpairs

SPECTRA = {
    "spaced": lambda size: np.arange(size, 0.0, -1),
    "falling fast": lambda size: 0.5 ** np.arange(size),
    "repeated": lambda size: np.repeat(np.arange(size, 0.0, -1), 4)[:size],
    "equal": np.ones,
    "rank one": lambda size: np.eye(size)[0],
    "negative": lambda size: -np.arange(1.0, size + 1),
    "zero": np.zeros,
}


@pytest.mark.parametrize("unit", [1, 1e-280, 1e280])
@pytest.mark.parametrize("size", [5, 16, 67])
@pytest.mark.parametrize("spectrum", SPECTRA)
def test_a_known_spectrum_is_found(spectrum, size, unit, rng):
    expected = SPECTRA[spectrum](size)
    count = size // 5
    for rotation in (np.eye(size), np.linalg.qr(rng.normal(size=(size, size)))[0]):
        matrix = rotation * expected @ rotation.T
        values, vectors = top_eigenpairs(matrix * unit, count)
        rounding = 1e-13 * abs(expected).max()
        assert_allclose(values / unit, expected[:count], rtol=0, atol=rounding)
        assert_allclose(matrix @ vectors, vectors * expected[:count], rtol=0, atol=rounding)
        assert_allclose(vectors.T @ vectors, np.eye(count), rtol=0, atol=1e-13)


def test_threads_share_a_large_matrix_and_change_no_bit():
    """min(i, j) has the eigenvalues 1 / (4 sin^2((2 k - 1) pi / (4 n + 2)))."""
    places = np.arange(1.0, 651)
    found = []
    for threads in (1, 2):
        with fastml.config(n_threads=threads):
            found.append(kernels.spectrum.largest_eigenpairs(np.minimum.outer(places, places), 40))
    expected = 0.25 / np.sin((2 * places[:40] - 1) * np.pi / (4 * 650 + 2)) ** 2
    assert_allclose(found[0][0][::-1], expected, rtol=1e-10)
    assert all(np.array_equal(one, two) for one, two in zip(*found, strict=True))


@pytest.mark.parametrize("separate_adders", [False, True])
@pytest.mark.parametrize("n", [2, 129, 700])
def test_every_entry_of_a_float32_scatter_keeps_its_digits(n, separate_adders, monkeypatch, rng):
    """Winograd's products add columns to each other, so those of unlike size and shape are the hard case."""
    X = rng.normal(size=(n, 250))
    X[:, ::3] *= rng.random((n, 84)) < 0.01
    X[:, 1::7] = 1
    X[:, 2::11] = 0
    X = (X * 10.0 ** rng.integers(-12, 12, 250)).astype(np.float32)
    monkeypatch.setattr("fastml._compiled.moments.has_separate_adders", lambda: separate_adders)
    found = kernels.moments.scatter(X, np.empty((n, 0)), None, np.zeros(250, np.float32), np.empty(0), True)
    Z = np.column_stack([X, np.ones(n)])
    lengths = np.linalg.norm(Z, axis=0)
    assert (abs(found - Z.T @ Z) <= 4e-6 * np.outer(lengths, lengths)).all()
