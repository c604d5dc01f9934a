"""Memory maps, and least squares a batch at a time."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import fastml
from fastml._base.chunks import sweep


@pytest.mark.parametrize("dtype", ["u1", "f2", ">f8"])
@pytest.mark.parametrize(
    ("model", "method"),
    [
        (fastml.LinearRegression(), "predict"),
        (fastml.LogisticRegression(tol=1e-9), "predict_proba"),
        (fastml.KMeans(2, init=[[20.1] * 30, [50] * 30], max_iter=3, tol=0), "transform"),
        (fastml.PCA(2), "transform"),
        (fastml.GaussianNB(), "predict_proba"),
    ],
)
def test_a_memory_map_is_never_converted_whole(model, method, dtype, tmp_path, monkeypatch, rng):
    monkeypatch.setattr(sweep, "BLOCK_VALUES", 2**15)
    X = rng.integers(9, size=(30_000, 30)) * (np.arange(30) % 3 + 1) + rng.integers(50, size=(30_000, 1))
    y = X[:, 0] + rng.normal(size=30_000) * 9 > 30
    np.save(tmp_path / "X.npy", X.astype(dtype))
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    tracemalloc.start()
    found = getattr(clone(model).fit(mapped, y), method)(mapped)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.size * 8 / 4
    assert_allclose(found, getattr(clone(model).fit(X, y), method)(X), atol=1e-7)


def test_a_memory_map_goes_in_blocks_with_an_offset_or_a_flag(tmp_path, monkeypatch, rng):
    monkeypatch.setattr(sweep, "BLOCK_VALUES", 2**11)
    X, offset = rng.integers(9, size=(5000, 40)).astype("u1"), rng.normal(size=5000)
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    for model, options in [
        (fastml.PoissonRegressor(), {"offset": offset}),
        (fastml.BayesianRidge(), {"return_std": True}),
    ]:
        expected = model.fit(X, abs(offset)).predict(X, **options)
        tracemalloc.start()
        found = model.predict(mapped, **options)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < X.size * 8 / 4
        assert_allclose(found, expected)


@pytest.mark.parametrize(
    "model", [fastml.LinearRegression(), fastml.Ridge([1, 9]), fastml.Ridge(fit_intercept=False)], ids=repr
)
@pytest.mark.parametrize("first", ["partial_fit", "fit"])
@pytest.mark.parametrize("cuts", [[1, 3, 100], [150]])
def test_batches_equal_one_fit_at_every_stage(model, first, cuts, rng):
    X = np.column_stack([rng.normal(size=(300, 3)) * [1e-3, 1, 1e3] + 100, np.eye(2)[np.arange(300) // 150]])
    y, weights, streamed = rng.normal(size=(300, 2)), 0.1 + rng.random(300), clone(model)
    for start, stop in zip([0, *cuts], [*cuts, 300], strict=True):
        getattr(streamed, "partial_fit" if start else first)(X[start:stop], y[start:stop], weights[start:stop])
        whole = clone(model).fit(X[:stop], y[:stop], weights[:stop])
        assert_allclose(streamed.predict(X), whole.predict(X), rtol=1e-6, atol=1e-8)


def test_a_stream_keeps_the_digits_of_an_ill_conditioned_polynomial():
    x = np.arange(21.0)
    X, model = np.vander(x, 6, True)[:, 1:], fastml.LinearRegression()
    for rows in np.array_split(np.arange(21), 3):
        model.partial_fit(X[rows], 1 + X[rows].sum(axis=1))
    assert_allclose([model.intercept_, *model.coef_], 1, rtol=1e-8)
