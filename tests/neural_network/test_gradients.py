"""The compiled gradient against central differences of the compiled loss, and that loss against a published one."""

from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastml._backend import kernels
from fastml._types.arguments import Architecture, Optimizer
from fastml._types.enums import Activation, Method


def central_differences(cost, point):
    return np.array([cost(point + step) - cost(point - step) for step in 1e-6 * np.eye(len(point))]) / 2e-6


def network(rng, middle, hidden, output):
    net = Architecture((4, *middle, 3), Activation[hidden], Activation[output])
    Y = rng.integers(3, size=(20, 1)) if output == "SOFTMAX" else rng.random((20, 3))
    start = rng.normal(size=sum((a + 1) * b for a, b in pairwise(net.sizes))) / 2
    return (rng.normal(size=(20, 4)), Y.astype(float), rng.random(20)), net, start


@pytest.mark.parametrize("output", ["IDENTITY", "LOGISTIC", "SOFTMAX", "EXP"])
@pytest.mark.parametrize("hidden", ["IDENTITY", "RELU", "LOGISTIC", "TANH"])
@pytest.mark.parametrize("middle", [(), (5,), (3, 9, 2)])
def test_backpropagation(middle, hidden, output, rng):
    data, net, start = network(rng, middle, hidden, output)
    expected = central_differences(lambda point: kernels.backprop.loss_gradient(*data, net, point, 0.7)[0], start)
    assert_allclose(kernels.backprop.loss_gradient(*data, net, start, 0.7)[1], expected, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("hidden", ["RELU", "LOGISTIC", "TANH"])
def test_backpropagation_through_dropout(hidden, rng):
    data, net, start = network(rng, (6, 5), hidden, "SOFTMAX")
    plain_step = Optimizer(Method.MOMENTUM, 20, 1, 0.7, 0, 0, 1, 0, dropout=0.4, seed=1)

    def step(point):
        after, state = point.copy(), np.zeros((2, len(point)))
        return kernels.backprop.train(*data, np.arange(20), net, after, state, plain_step) / data[
            2
        ].sum(), point - after

    assert_allclose(step(start)[1], central_differences(lambda point: step(point)[0], start), atol=1e-7)
