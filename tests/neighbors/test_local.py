import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.preprocessing import PolynomialFeatures
from statsmodels.nonparametric.smoothers_lowess import lowess

from fastml import LocallyWeightedRegression as LWR


@pytest.fixture
def wave(rng):
    x = rng.uniform(0, 10, 300)
    return x[:, None], np.sin(x) + rng.standard_t(2, 300) / 5


@pytest.mark.parametrize("passes", [0, 3])
@pytest.mark.parametrize("span", [0.07, 0.3, 1])
def test_it_agrees_with_statsmodels(span, passes, wave):
    (X, y), new = wave, np.linspace(-1, 11, 23)
    model = LWR(span=span, robust_iterations=passes).fit(X, y)
    assert_allclose(model.predict(X), lowess(y, X[:, 0], span, passes, return_sorted=False), atol=1e-8)
    assert_allclose(model.predict(new[:, None]), lowess(y, X[:, 0], span, passes, xvals=new), atol=1e-7)


@pytest.mark.parametrize("d", [1, 3])
@pytest.mark.parametrize("degree", [0, 1, 2])
@pytest.mark.parametrize("params", [{"tau": 0.7}, {"span": 0.4}])
def test_it_is_weighted_least_squares_and_weights_are_repeats(params, degree, d, rng):
    X, y, weights, queries = (
        rng.normal(size=(150, d)),
        rng.normal(size=150),
        rng.integers(3, size=150),
        rng.random((5, d)),
    )
    rows, targets, expected = X.repeat(weights, axis=0), y.repeat(weights), []
    for query in queries:
        r = np.linalg.norm(rows - query, axis=1)
        radius = np.sort(r)[int(0.4 * len(r) + 1e-9) - 1]
        roots = np.sqrt(np.exp(-(r**2) / 0.98) if "tau" in params else (1 - (r / radius) ** 3).clip(0) ** 3)
        terms = PolynomialFeatures(degree).fit_transform(rows - query)
        expected.append(np.linalg.lstsq(roots[:, None] * terms, roots * targets)[0][0])
    assert_allclose(LWR(degree=degree, **params).fit(rows, targets).predict(queries), expected, atol=1e-9)
    assert_allclose(LWR(degree=degree, **params).fit(X, y, weights).predict(queries), expected, atol=1e-9)


@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize("degree", [0, 1, 2])
@pytest.mark.parametrize("params", [{"tau": 0.01}, {"span": 0.1}])
def test_ties_give_their_mean_and_far_queries_are_finite(params, degree, d, rng):
    X, y = np.arange(4.0).repeat(25)[:, None] * np.ones(d), rng.normal(size=100)
    model = LWR(degree=degree, **params).fit(X, y)
    assert_allclose(model.predict(X[::25]), y.reshape(4, 25).mean(axis=1), atol=1e-9)
    assert_allclose(model.predict(X[-1:] + 1000), y[75:].mean())
    assert np.isfinite(model.predict(np.outer([-1e300, 0.5, 1e20], np.ones(d)))).all()


@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e-9, 0), (1e3, 1.7e9)])
def test_the_default_bandwidth_follows_the_curve_in_any_unit(unit, offset, rng):
    x = rng.uniform(0, 30, 2000)
    model = LWR().fit(x[:, None] * unit + offset, np.sin(x) + rng.normal(size=2000) / 4)
    assert np.std(model.predict(x[:, None] * unit + offset) - np.sin(x)) < 0.05


def test_a_huge_bandwidth_is_ordinary_least_squares(wave):
    X, y = wave
    assert_allclose(LWR(tau=1e9).fit(X, y).predict([[20]]), np.polyval(np.polyfit(X[:, 0], y, 1), 20))


def test_a_parameter_of_the_other_kernel_is_refused(wave):
    with pytest.raises(ValueError, match="only one of them"):
        LWR("tricube", tau=1).fit(*wave)


def test_the_default_bandwidth_survives_a_far_row_and_uses_replicates(rng):
    x = np.append(np.linspace(0, 10, 500), 30)[:, None]
    assert LWR().fit(x, np.sin(x[:, 0]) * (x[:, 0] < 30)).score(x[:-1], np.sin(x[:-1, 0])) > 0.99
    levels = np.arange(6)[:, None]
    for noise in (0, 1):
        y = (10 * (levels % 2) + noise * rng.normal(size=(6, 50))).ravel()
        assert_allclose(LWR().fit(levels.repeat(50, axis=0), y).predict(levels), 10 * (levels[:, 0] % 2), atol=0.5)


def test_robust_passes_on_exact_data_keep_a_curve_and_drop_an_outlier():
    x, model = np.linspace(0, 10, 501), LWR(span=0.1, robust_iterations=3)
    assert_allclose(model.fit(x[:, None], (x - 7).clip(0) ** 2).predict([[8], [9], [10]]), [1, 4, 9], atol=0.2)
    assert_allclose(model.fit(x[:, None], x + 50 * (x == 5)).predict([[5]]), 5)


@pytest.mark.parametrize("unit", [1e-170, 1, 1e170])
def test_the_default_bandwidth_ignores_the_units_of_columns_and_target(unit, rng):
    X, units = np.column_stack([rng.random((200, 2)), np.ones(200)]), np.array([1e-6, 1e6, 1])
    y = rng.normal(np.sin(6 * X[:, 0]) + X[:, 1], 0.05)
    expected = LWR().fit(X, y).predict(X)
    assert_allclose(LWR().fit(X * units, y * unit).predict(X * units) / unit, expected, atol=1e-6)
    assert np.std(expected - y) < 0.1
