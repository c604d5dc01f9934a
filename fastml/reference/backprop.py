"""A multilayer perceptron: prediction, backpropagation and stochastic training.

Parameters are one vector: for each layer, its (inputs, outputs) weights and then its biases.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.special import expit, log_softmax, softmax, xlogy

from fastml._types.arguments import Architecture, Optimizer, split_layers
from fastml._types.enums import Activation, Method
from fastml._typing import Array, Matrix
from fastml.reference._twin import Claim, Run, dense, epsilon, twin, weights_or_ones

FUNCTIONS: dict[Activation, Callable[[Array], Array]] = {
    Activation.IDENTITY: lambda z: z,
    Activation.RELU: lambda z: np.maximum(z, 0),
    Activation.LOGISTIC: expit,
    Activation.TANH: np.tanh,
    Activation.SOFTMAX: lambda z: softmax(z, axis=1),
    Activation.EXP: np.exp,
}
DERIVATIVES: dict[Activation, Callable[[Array], Array]] = {
    Activation.IDENTITY: np.ones_like,
    Activation.RELU: lambda z: z > 0,
    Activation.LOGISTIC: lambda z: expit(z) * expit(-z),
    Activation.TANH: lambda z: 1 - np.tanh(z) ** 2,
}
# Each output has the loss whose slope in z is the prediction minus the target.
LOSSES: dict[Activation, Callable[[Array, Array], Array]] = {
    Activation.IDENTITY: lambda z, y: (z - y) ** 2 / 2,
    Activation.LOGISTIC: lambda z, y: np.logaddexp(0, z) - y * z,
    Activation.SOFTMAX: lambda z, y: -y * log_softmax(z, axis=1),
    Activation.EXP: lambda z, y: np.exp(z) - y * z + xlogy(y, y) - y,
}


def _propagate(
    X: Matrix, architecture: Architecture, parameters: Array, masks: list[Array] | None = None
) -> tuple[list[Array], list[Array]]:
    """Each layer's input a and its z = a W + b."""
    inputs, sums = [dense(X)], list[Array]()
    for index, layer in enumerate(split_layers(architecture.sizes, parameters)):
        if index:
            inputs.append(FUNCTIONS[architecture.hidden](sums[-1]) * (masks[index - 1] if masks else 1))
        sums.append(inputs[-1] @ layer[:-1] + layer[-1])
    return inputs, sums


def _backpropagate(
    X: Matrix, Y: Array, w: Array, net: Architecture, parameters: Array, alpha: float, masks: list[Array] | None = None
) -> tuple[float, Array]:
    """The weighted sum of the losses plus the penalty, and its gradient."""
    parameters = parameters.astype(float)
    Y = np.eye(net.sizes[-1])[Y[:, 0].astype(int)] if net.output == Activation.SOFTMAX else Y.astype(float)
    inputs, sums = _propagate(X, net, parameters, masks)
    loss = w @ LOSSES[net.output](sums[-1], Y).sum(axis=1)
    delta = w[:, None] * (FUNCTIONS[net.output](sums[-1]) - Y)
    gradients: list[Array] = []
    for index, layer in reversed(list(enumerate(split_layers(net.sizes, parameters)))):
        W = layer[:-1]
        loss += alpha / 2 * (W**2).sum()
        gradients = [(inputs[index].T @ delta + alpha * W).ravel(), delta.sum(axis=0), *gradients]
        if index:
            delta = delta @ W.T * DERIVATIVES[net.hidden](sums[index - 1]) * (masks[index - 1] if masks else 1)
    return float(loss), np.concatenate(gradients)


def _scramble(bits: Array) -> Array:
    bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
    return np.asarray(bits ^ (bits >> 16))


def _dropout_masks(rows: Array, sizes: tuple[int, ...], optimizer: Optimizer) -> list[Array]:
    """Each hidden unit's factor, 0 or 1 / (1 - dropout), from a hash of the seed, layer, row and unit."""
    masks = []
    for layer, size in enumerate(sizes[1:-1], start=1):
        keys = _scramble(_scramble(np.array([optimizer.seed + layer]).astype(np.uint32)) + rows.astype(np.uint32))
        draws = _scramble(keys[:, None] + np.arange(size, dtype=np.uint32) * np.uint32(0x9E3779B9))
        masks.append((draws >= int(optimizer.dropout * 2**32)) / (1 - optimizer.dropout))
    return masks


def _rounding(given: Run) -> float:
    return 500 * epsilon(given.parameters) * len(given.architecture.sizes)


def _gradient_rounding(given: Run, X: Matrix, masks: list[Array] | None = None) -> float:
    """A ReLU whose input is within rounding of zero may fall on either side, which changes its row's gradient."""
    sums = _propagate(X, given.architecture, given.parameters.astype(float), masks)[1][:-1]
    kinks = sum(((z != 0) & (abs(z) < 4 * epsilon(given.parameters) * abs(z).max())).sum() for z in sums)
    return _rounding(given) + (np.sqrt(kinks / X.shape[0]) if given.architecture.hidden == Activation.RELU else 0)


def _same_outputs(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    size = max(1, *(abs(z).max() for z in _propagate(given.X, given.architecture, given.parameters)[1]))
    yield Claim("outputs", compiled.result, expected.result, _rounding(given) * (size + abs(expected.result)))


@twin(_same_outputs)
def forward(X: Matrix, architecture: Architecture, parameters: Array) -> Array:
    """The output layer's activations for each row of X."""
    return FUNCTIONS[architecture.output](_propagate(X, architecture, parameters)[1][-1]).astype(parameters.dtype)


def _same_gradient(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    loss, gradient = expected.result
    yield Claim("loss", compiled.result[0], loss, _rounding(given) * (1 + loss))
    tolerance = _gradient_rounding(given, given.X) * abs(gradient).max() + _rounding(given) * abs(given.X).mean()
    yield Claim("gradient", compiled.result[1], gradient, tolerance)


@twin(_same_gradient)
def loss_gradient(
    X: Matrix, Y: Array, weights: Array | None, architecture: Architecture, parameters: Array, alpha: float
) -> tuple[float, Array]:
    """(sum of weights * loss + alpha |W|^2 / 2) / sum of weights, over all rows, and its gradient."""
    w = weights_or_ones(weights, X)
    loss, gradient = _backpropagate(X, Y, w, architecture, parameters, alpha)
    return loss / w.sum(), (gradient / w.sum()).astype(parameters.dtype)


def _same_training(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    """Rounding grows from update to update, so under the checked backend a fit makes one update in each call."""
    masks = _dropout_masks(given.order, given.architecture.sizes, given.optimizer)
    rounding = _gradient_rounding(given, given.X[given.order], masks)
    yield Claim("loss", compiled.result, expected.result, _rounding(given) * (len(given.order) + expected.result))
    error = rounding * abs(expected.state[0]).max() + _rounding(given) * given.optimizer.rate
    yield Claim("first moment", compiled.state[0], expected.state[0], error)
    yield Claim("second moment", compiled.state[1], expected.state[1], 2 * rounding * expected.state[1].max() + 1e-30)
    if given.optimizer.method == Method.ADAM:  # it divides the error by the gradient's own size
        error = error * given.optimizer.rate / (np.sqrt(expected.state[1]) + given.optimizer.epsilon)
    steps = -(-len(given.order) // given.optimizer.batch_size)
    tolerance = steps * (2 * error + 2 * epsilon(given.parameters) * abs(given.parameters))
    yield Claim("parameters", compiled.parameters, expected.parameters, tolerance)


@twin(_same_training, writes="parameters state")
def train(
    X: Matrix,
    Y: Array,
    weights: Array | None,
    order: Array,
    architecture: Architecture,
    parameters: Array,
    state: Array,
    optimizer: Optimizer,
) -> float:
    """One update of ``parameters`` and ``state`` for each batch of the rows in ``order``. Returns the summed loss."""
    method, size, rate, alpha, keep1, keep2, floor, steps = optimizer[:8]
    total = 0.0
    for start in range(0, len(order), size):
        rows = order[start : start + size]
        w, masks = weights_or_ones(weights, X)[rows], _dropout_masks(rows, architecture.sizes, optimizer)
        loss, gradient = _backpropagate(X[rows], Y[rows], w, architecture, parameters, alpha, masks)
        total, gradient, steps = total + loss, gradient / w.sum(), steps + 1
        if method == Method.ADAM:
            state[0] = keep1 * state[0] + (1 - keep1) * gradient
            state[1] = keep2 * state[1] + (1 - keep2) * gradient**2
            parameters -= rate * np.sqrt(1 - keep2**steps) / (1 - keep1**steps) * state[0] / (np.sqrt(state[1]) + floor)
        else:
            state[0] = keep1 * state[0] - rate * gradient
            parameters += keep1 * state[0] - rate * gradient if method == Method.NESTEROV else state[0]
    return total
