"""Seeded tables of numbers, strings and gaps, and the comparison of a transformer with scikit-learn's."""

import warnings

import numpy as np
import pandas as pd
from scipy import sparse


def numbers(seed, n=60, d=4, gaps=0.15):
    random = np.random.default_rng(seed)
    X = (random.normal(size=(n, d)) * 3 + 5).round(1)
    X[random.random(X.shape) < gaps] = np.nan
    return X


def mixed(seed, n=80, *, unseen=False):
    random = np.random.default_rng(seed)
    fuel = random.choice(["petrol", "diesel", "gas", "électrique"], n, p=[0.5, 0.4, 0.05, 0.05]).astype(object)
    fuel[random.random(n) < 0.15] = np.nan
    if unseen:
        fuel[-1] = "coal"
    return pd.DataFrame(
        {
            "age": numbers(seed, n, 1)[:, 0],
            "fuel": fuel,
            "doors": random.integers(0, 4, n),
            "region": pd.Categorical(random.choice(list("abcdefghij"), n), list("zjihgfedcba")),
            "price": random.normal(size=n).astype(np.float32),
            "use": pd.Series(random.choice(["work", "home"], n), dtype=object),
        }
    )


def assert_same(found, expected):
    assert type(found) is type(expected)
    if sparse.issparse(expected):
        assert found.has_canonical_format
        found, expected = found.toarray(), expected.toarray()
    if isinstance(expected, pd.DataFrame):
        pd.testing.assert_frame_equal(found, expected, atol=1e-6)
    elif expected.dtype == object:
        pd.testing.assert_frame_equal(pd.DataFrame(found), pd.DataFrame(expected))
    else:
        tolerance = 1e-5 if expected.dtype == np.float32 else 1e-11
        np.testing.assert_allclose(found, expected, tolerance, tolerance, strict=True)


def _outcome(method, X):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            return method(X), any(warning.category is UserWarning for warning in caught)
        except ValueError:
            return None, False


def assert_acts_as(ours, theirs, X, *queries):
    """The same output, names, refusals and warnings."""
    for method, rows in [("fit_transform", X), *(("transform", query) for query in (X, *queries))]:
        (found, warned), (expected, warns) = (_outcome(getattr(one, method), rows) for one in (ours, theirs))
        assert (found is None, warned) == (expected is None, warns)
        if expected is not None:
            assert_same(found, expected)
        elif method == "fit_transform":
            return
    assert list(ours.get_feature_names_out()) == list(theirs.get_feature_names_out())
