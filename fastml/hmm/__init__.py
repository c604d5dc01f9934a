"""Hidden Markov models, with hmmlearn's names."""

from fastml._base.publishing import publish
from fastml.hmm._categorical import CategoricalHMM
from fastml.hmm._filtering import CategoricalForecast, GaussianForecast, Stream
from fastml.hmm._gaussian import GaussianHMM
from fastml.hmm._monitor import Monitor

__all__ = ["CategoricalForecast", "CategoricalHMM", "GaussianForecast", "GaussianHMM", "Monitor", "Stream"]

publish(__name__)
