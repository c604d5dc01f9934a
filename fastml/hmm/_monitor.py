"""The report of a fit, under hmmlearn's names."""

from typing import NamedTuple


class Progress(NamedTuple):
    history: list[float]
    iter: int
    converged: bool


class Monitor(Progress):
    """What ``monitor_`` says of a fit. As a tuple, it is the first three attributes.

    Attributes
    ----------
    history : list of float
        The log-likelihood that each iteration began with.
    iter : int
    converged : bool
    tol, n_iter, verbose
        The model's parameters.

    Examples
    --------
    >>> from fastml.hmm import CategoricalHMM
    >>> CategoricalHMM(1).fit([[0], [1], [1]]).monitor_.converged
    True
    """

    tol: float
    n_iter: int
    verbose: bool
