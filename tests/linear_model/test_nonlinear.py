import re

import numpy as np
import pytest
from numpy import arctan, cos, exp, pi, sin
from numpy.testing import assert_allclose
from scipy.optimize import curve_fit
from sklearn.exceptions import ConvergenceWarning

from fastml import NonlinearRegression


def saturation(x, limit, rate):
    return limit * (1 - exp(-rate * x))


def chwirut(x, a, b, c):
    return exp(-a * x) / (b + c * x)


def exponentials(x, *b):
    return sum(height * exp(-rate * x) for height, rate in np.reshape(b, (-1, 2)))


def peaks(x, *b):
    return exponentials(x, *b[:2]) + sum(h * exp(-(((x - at) / width) ** 2)) for h, at, width in (b[2:5], b[5:]))


def rational(x, *b):
    top = len(b) // 2 + 1
    return np.polyval(b[:top][::-1], x) / np.polyval([*b[top:][::-1], 1], x)


def cycles(x, level, *b):
    return level + sum(c * cos(2 * pi * x / t) + s * sin(2 * pi * x / t) for t, c, s in np.reshape([12, *b], (3, 3)))


NIST = {
    **dict.fromkeys(["BoxBOD", "Misra1a"], saturation),
    **dict.fromkeys(["Chwirut1", "Chwirut2"], chwirut),
    **dict.fromkeys(["Gauss1", "Gauss2", "Gauss3"], peaks),
    **dict.fromkeys(["Hahn1", "Kirby2", "Thurber"], rational),
    **dict.fromkeys(["Lanczos1", "Lanczos2", "Lanczos3"], exponentials),
    "ENSO": cycles,
    "Bennett5": lambda x, a, b, c: a * (b + x) ** (-1 / c),
    "DanWood": lambda x, a, b: a * x**b,
    "Eckerle4": lambda x, a, b, c: a / b * exp(-(((x - c) / b) ** 2) / 2),
    "MGH09": lambda x, a, b, c, d: a * (x**2 + b * x) / (x**2 + c * x + d),
    "MGH10": lambda x, a, b, c: a * exp(b / (x + c)),
    "MGH17": lambda x, a, b, c, d, e: a + exponentials(x, b, d, c, e),
    "Misra1b": lambda x, a, b: a * (1 - (1 + b * x / 2) ** -2),
    "Misra1c": lambda x, a, b: a * (1 - (1 + 2 * b * x) ** -0.5),
    "Misra1d": lambda x, a, b: a * b * x / (1 + b * x),
    "Nelson": lambda X, a, b, c: a - b * X[:, 0] * exp(-c * X[:, 1]),
    "Rat42": lambda x, a, b, c: a / (1 + exp(b - c * x)),
    "Rat43": lambda x, a, b, c, d: a / (1 + exp(b - c * x)) ** (1 / d),
    "Roszman1": lambda x, a, b, c, d: a - b * x - arctan(c / (x - d)) / pi,
}


@pytest.mark.parametrize("name", NIST)
def test_nist_certified_values_from_the_second_start(name, data_folder):
    path = data_folder / f"nist/nonlinear/{name}.dat"
    _, start, certified, deviations = np.loadtxt(re.findall(r"^ +b\d+ *=(.*)", path.read_text(), re.MULTILINE)).T
    table = np.loadtxt(path, skiprows=60)
    model = NonlinearRegression(NIST[name], start).fit(
        table[:, 1:], np.log(table[:, 0]) if name == "Nelson" else table[:, 0]
    )
    assert_allclose(model.params_, certified, rtol=1e-4)
    assert_allclose(
        model.standard_errors_, deviations, rtol=1e-2 if name == "Lanczos1" else 1e-4
    )  # its residuals are 1e-13


@pytest.mark.parametrize("jacobian", [None, lambda x, a, b: np.hstack([1 - exp(-b * x), a * x * exp(-b * x)])])
def test_weights_and_errors_agree_with_scipy(jacobian, rng):
    x, weights = rng.uniform(0, 5, 60), rng.integers(3, size=60)
    y = saturation(x, 3, 0.7) + 0.1 * rng.normal(size=60)
    model = NonlinearRegression(saturation, jacobian=jacobian).fit(x[:, None], y, weights)
    params, covariance = curve_fit(saturation, x.repeat(weights), y.repeat(weights))
    assert_allclose(model.params_, params, rtol=1e-6)
    assert_allclose(model.covariance_, covariance, rtol=1e-4)
    assert model.summary().names == ["limit", "rate"]
    assert_allclose(model.history_[-1], np.average((model.predict(x[:, None]) - y) ** 2, weights=weights) / 2)


def test_a_step_outside_the_domain_is_taken_back():
    x = np.arange(1.0, 20)[:, None]
    assert_allclose(NonlinearRegression(lambda x, a: np.log(x - a), [-50]).fit(x, np.log(x[:, 0] - 0.9)).params_, 0.9)


def test_faults_are_named():
    x, y = np.arange(5.0)[:, None], np.arange(5.0)
    with pytest.warns(ConvergenceWarning, match="no effect of its own"):
        assert np.isinf(NonlinearRegression(lambda x, a, b: a * b * x).fit(x, 2 * y).standard_errors_).all()
    with pytest.raises(ValueError, match="not finite at the start"):
        NonlinearRegression(lambda x, a: a / x).fit(x, y)
    with pytest.raises(ValueError, match="one value for each"):
        NonlinearRegression(lambda x, a: a).fit(x, y)
    with pytest.raises(ValueError, match="Give p0"):
        NonlinearRegression(exponentials).fit(x, y)


def test_a_peak_at_a_date(rng):
    def peak(t, height, center, width):
        return height * exp(-(((t - center) / width) ** 2))

    t = np.arange(-400.0, 400, 4)
    y = peak(t, 2, 10, 100) + 0.05 * rng.normal(size=200)
    params, covariance = curve_fit(peak, t, y, [1, 30, 80])
    model = NonlinearRegression(peak, [1, 1.7e9 + 30, 80]).fit(t[:, None] + 1.7e9, y)
    assert_allclose(model.params_ - [0, 1.7e9, 0], params, atol=1e-3)
    assert_allclose(model.standard_errors_, np.sqrt(covariance.diagonal()), rtol=1e-4)


@pytest.mark.parametrize("x_unit", [1e-6, 1e6])
@pytest.mark.parametrize("y_unit", [1e-6, 1e12])
def test_the_default_start_follows_the_units(x_unit, y_unit):
    X = x_unit * np.linspace(0, 5, 40)[:, None]
    for function, b in [(lambda x, a, b: a * np.exp(-b * x), 0.7 / x_unit), (lambda x, a, b: a * x / (b + x), x_unit)]:
        model = NonlinearRegression(function).fit(X, function(X[:, 0], 3 * y_unit, b))
        assert_allclose(model.params_, [3 * y_unit, b], rtol=1e-7)


def test_a_stall_is_not_taken_for_a_minimum():
    t = np.linspace(0, 5, 60)
    with pytest.warns(ConvergenceWarning, match="stalled"):
        NonlinearRegression(lambda x, a, b: a * x / (b + x), [1, 1]).fit(1e-6 * t[:, None], 3e12 * t / (0.7 + t))
