"""The records that kernels take and give."""

from itertools import pairwise
from typing import NamedTuple

from fastml._types.enums import Activation, Aggression, Family, Link, Method, RowLoss
from fastml._typing import Array

STRETCH = 960  # rows that share a partial potential in k-means++


class Kernel(NamedTuple):
    formula: int
    gamma: float = 0.0
    coef0: float = 0.0
    degree: float = 0.0


class Loss(NamedTuple):
    family: Family
    link: Link = Link.IDENTITY
    shape: float = 0  # Tweedie's power, the overdispersion, the pinball loss's quantile, or the smoothed hinge's width
    expected: bool = False  # give Fisher's curvature even where the loss's own is positive


class OnlineSettings(NamedTuple):
    loss: RowLoss
    epsilon: float
    l1: float
    l2: float
    intercept: bool
    rate: float  # step t has the rate: rate / (delay + t) ** power
    delay: float
    power: float
    time: float  # of the first step
    average_from: float
    aggression: Aggression
    curvature: float = 0  # of a quadratic loss, if no step may pass the minimum of its row's loss


class Architecture(NamedTuple):
    sizes: tuple[int, ...]  # from the input to the output
    hidden: Activation
    output: Activation


class Optimizer(NamedTuple):
    method: Method
    batch_size: int
    rate: float
    alpha: float
    first_decay: float  # the momentum, or Adam's beta_1
    second_decay: float
    epsilon: float
    steps_taken: int
    dropout: float
    seed: int  # of the dropout masks


def split_layers(sizes: tuple[int, ...], parameters: Array) -> list[Array]:
    """A view of shape (inputs + 1, outputs) for each layer; its last row is the biases."""
    layers, start = [], 0
    for inputs, outputs in pairwise(sizes):
        layers.append(parameters[start : (start := start + (inputs + 1) * outputs)].reshape(-1, outputs))
    return layers


class Problems(NamedTuple):
    """Several duals, end to end: problem p owns entries starts[p] to starts[p + 1] of the other arrays."""

    starts: Array
    rows: Array  # the row of X behind each variable
    lower: Array
    upper: Array
    linear: Array
    beta: Array  # a feasible start
    epsilon: float


class SMOSettings(NamedTuple):
    tol: float  # on the KKT gap
    max_updates: int  # for each problem
    resolution: float  # the relative error of a kernel value
    cache_bytes: float
    shrinking: bool


class Outcome(NamedTuple):
    intercept: float
    kkt_gap: float
    duality_gap: float
    noise: float  # how far rounding may have moved the KKT gap
    updates: float
