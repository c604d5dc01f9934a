"""Hidden Markov models, with hmmlearn's names."""

from fastml._base.publishing import publish
from fastml.hmm._base import Monitor
from fastml.hmm._categorical import CategoricalHMM
from fastml.hmm._gaussian import GaussianHMM

__all__ = ["CategoricalHMM", "GaussianHMM", "Monitor"]

publish(__name__)
