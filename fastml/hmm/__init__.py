"""Hidden Markov models, with hmmlearn's names."""

from fastml.hmm._categorical import CategoricalHMM
from fastml.hmm._gaussian import GaussianHMM

__all__ = ["CategoricalHMM", "GaussianHMM"]
