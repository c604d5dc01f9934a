"""The choices that a kernel is given. The build declares them to Cython from this file, which imports no package."""

from enum import IntEnum


class Formula(IntEnum):
    LINEAR = 0
    POLYNOMIAL = 1
    RBF = 2
    SIGMOID = 3
    SQUARED_DISTANCE = 4
    DISTANCE = 5
    PRECOMPUTED = 6


class Family(IntEnum):
    TWEEDIE = 0  # Gaussian, Poisson and gamma are its powers 0, 1 and 2
    BERNOULLI = 1
    SQUARED_HINGE = 2
    SMOOTH_HINGE = 3
    MULTINOMIAL = 4
    PINBALL = 5
    NEGATIVE_BINOMIAL = 6  # with the log link


class Link(IntEnum):
    IDENTITY = 0
    LOG = 1
    INVERSE = 2
    LOGIT = 3


class RowLoss(IntEnum):
    HINGE = 0
    PERCEPTRON = 1
    SQUARED_HINGE = 2
    MODIFIED_HUBER = 3
    LOG_LOSS = 4
    SQUARED_ERROR = 5
    HUBER = 6
    EPSILON_INSENSITIVE = 7
    SQUARED_EPSILON_INSENSITIVE = 8


class Aggression(IntEnum):
    """The passive-aggressive steps PA-I and PA-II (Crammer and others, 2006), in place of the gradient's."""

    NONE = 0
    CAPPED = 1
    SOFT = 2


class Activation(IntEnum):
    IDENTITY = 0
    RELU = 1
    LOGISTIC = 2
    TANH = 3
    SOFTMAX = 4
    EXP = 5


class Method(IntEnum):
    MOMENTUM = 0
    NESTEROV = 1
    ADAM = 2
    GRADIENT_ONLY = 3  # the kernel's own: no update is made


class Contrast(IntEnum):
    SQUARE = 0  # y^2 / 2, whose sums are a product with the scatter matrix
    LOG_COSH = 1  # log(cosh(alpha y)) / alpha
    GAUSSIAN = 2  # -exp(-y^2 / 2)
    QUARTIC = 3  # y^4 / 4


class Answer(IntEnum):
    """What a prediction makes of each row's scores."""

    SCORES = 0
    EXPONENTIALS = 1
    PROBABILITIES = 2  # a softmax; of a lone score, the two classes' logistic probabilities
    BEST = 3  # the place of the highest; of a lone score, whether it is positive


class Criterion(IntEnum):
    """The impurity that a tree's splits lower."""

    GINI = 0
    ENTROPY = 1
    SQUARED_ERROR = 2
    POISSON = 3
    ABSOLUTE_ERROR = 4
