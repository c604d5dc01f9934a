import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastml import MeanNormalizer


@pytest.mark.parametrize(("dtype", "offset"), [(np.float64, 1.7e9), (np.float32, 1e4)])
@pytest.mark.parametrize(
    ("params", "scale"), [({}, 6), ({"scale": "std"}, 5**0.5), ({"scale": "std", "ddof": 1}, (20 / 3) ** 0.5)]
)
def test_it_is_the_formula_beside_an_offset_and_a_constant(params, scale, dtype, offset):
    gaps = np.array([[-3, 0], [-1, 0], [1, 0], [3, 0]])
    X, model = (gaps + offset).astype(dtype), MeanNormalizer(**params)
    assert_allclose(model.fit_transform(X), gaps / scale, rtol=1e-6)
    assert_allclose(model.inverse_transform(model.transform(X)), X)


@pytest.mark.parametrize("scale", ["range", "std"])
def test_rounding_in_a_constant_column_is_not_magnified(scale):
    assert_allclose(MeanNormalizer(scale).fit_transform([[0.1 + 0.2], [0.3], [0.3]]), 0, atol=1e-15)


def test_a_column_whose_squares_underflow_has_a_range_but_no_deviation():
    X = np.outer([1, 2, 3], [1, 1e-170])
    assert_allclose(MeanNormalizer().fit_transform(X)[:, 1], [-0.5, 0, 0.5], atol=1e-15)
    with pytest.raises(ValueError, match="column 1 underflow"):
        MeanNormalizer("std").fit(X)
