"""Exercises for the networks."""

from itertools import pairwise

import numpy as np

from fastml._backend import kernels
from fastml._types.arguments import Architecture, Optimizer
from fastml._types.enums import Activation, Method
from fastml._typing import Array
from fastml.selfcheck.exercises._case import Case, exercises


def _networks(case: Case) -> list[tuple[Architecture, Array, Array]]:
    """Every activation and several depths, each with parameters and targets."""
    networks = []
    for hidden, output, middle in [
        (Activation.RELU, Activation.SOFTMAX, (case.k + 15, 5)),
        (Activation.TANH, Activation.LOGISTIC, (case.k,)),
        (Activation.LOGISTIC, Activation.EXP, (3, 49)),
        (Activation.IDENTITY, Activation.IDENTITY, (16,) * (case.k % 2)),
    ]:
        sizes = (case.d, *middle, case.k)
        parameters = np.concatenate([case.normal((a + 1) * b) / (a + 1) ** 0.5 for a, b in pairwise(sizes)])
        Y = case.labels()[:, None] if output == Activation.SOFTMAX else case.normal(case.n, case.k) > 0
        networks.append((Architecture(sizes, hidden, output), parameters, Y.astype(case.dtype)))
    return networks


@exercises("backprop.forward")
def _(case: Case) -> None:
    for net, parameters, _ in _networks(case):
        kernels.backprop.forward(case.matrix(), net, parameters)


@exercises("backprop.loss_gradient")
def _(case: Case) -> None:
    for (net, parameters, Y), weights in zip(_networks(case), [None, case.weights()] * 2, strict=True):
        kernels.backprop.loss_gradient(case.matrix(), Y, weights, net, parameters, 0.3)


@exercises("backprop.train")
def _(case: Case) -> None:
    order = case.random.permutation(case.n)
    size = case.n // 2 + 1
    for index, (net, parameters, Y) in enumerate(_networks(case)):
        method = [Method.MOMENTUM, Method.ADAM, Method.NESTEROV, Method.ADAM][index]
        optimizer = Optimizer(method, size, 1e-3, 0.3, 0.9, 0.99, 1e-6, 3, dropout=0.25 * (index < 2), seed=case.n)
        state = 1e-3 * abs(case.normal(2, len(parameters)))
        weights = 1 + case.weights() if index % 2 else None
        kernels.backprop.train(case.matrix(), Y, weights, order, net, parameters, state, optimizer)
