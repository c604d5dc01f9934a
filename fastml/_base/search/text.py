"""Text is cut into terms once for all folds, since a document's terms depend on no other document.

Each fold then chooses its vocabulary and its weights from the counts of its own training rows.
"""

from collections.abc import Hashable
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer

from fastml._base import rules
from fastml._base.search.plan import Step
from fastml._typing import Data

_PRUNING = ("min_df", "max_df", "max_features")
_WEIGHTING = ("norm", "use_idf", "smooth_idf", "sublinear_tf")
_FREQUENCY = rules.integer(1) | rules.Rule("a share", lambda value: isinstance(value, float) and 0 <= value <= 1)


def _counting_params(vectoriser: Any) -> dict[str, Any]:
    return {name: value for name, value in vectoriser.get_params().items() if name not in _PRUNING + _WEIGHTING}


def counting_key(step: Step) -> Hashable | None:
    """Equal for vectorisers that count alike; None for any other step, or one with an unusual option."""
    model = step.prototype
    if type(model) not in (CountVectorizer, TfidfVectorizer) or step.libraries != {"sklearn"}:
        return None
    is_usual = (
        model.input == "content"
        and model.vocabulary is None
        and (type(model) is CountVectorizer or model.dtype in (np.float32, np.float64))
        and _FREQUENCY.allows(model.min_df)
        and _FREQUENCY.allows(model.max_df)
        and (rules.NONE | rules.integer(1)).allows(model.max_features)
    )
    params = _counting_params(model)
    if isinstance(words := params["stop_words"], list | set | frozenset):
        params["stop_words"] = tuple(words)
    return tuple(params.items()) if is_usual and all(isinstance(one, Hashable) for one in params.values()) else None


def count_terms(step: Step, documents: Data) -> Data:
    counts = CountVectorizer(**_counting_params(step.prototype)).fit_transform(documents)
    counts.sort_indices()
    return counts


def after_counting(step: Step) -> Step:
    """The rest of a vectoriser's work."""
    model = step.prototype
    weighting = {name: getattr(model, name) for name in _WEIGHTING} if type(model) is TfidfVectorizer else None
    return Step(step.name, Vocabulary(model.min_df, model.max_df, model.max_features, weighting))


class Vocabulary(BaseEstimator):
    """Keeps the columns of the terms that a vectoriser would learn from the training rows, and weights them."""

    def __init__(self, min_df: float, max_df: float, max_features: int | None, weighting: Any) -> None:
        self.min_df = min_df
        self.max_df = max_df
        self.max_features = max_features
        self.weighting = weighting

    def fit_transform(self, counts: Data, y: Data = None) -> Data:
        n, terms = counts.shape
        least, most = (bound if isinstance(bound, Integral) else bound * n for bound in (self.min_df, self.max_df))
        frequencies = np.bincount(counts.indices, minlength=terms)
        self.terms_ = np.flatnonzero((frequencies >= max(least, 1)) & (frequencies <= most))
        if not len(self.terms_):
            raise ValueError("No term of the training documents is within min_df and max_df: the vocabulary is empty.")
        if self.max_features is not None and len(self.terms_) > self.max_features:
            totals = np.asarray(counts.sum(axis=0)).ravel()[self.terms_]
            self.terms_ = np.sort(self.terms_[np.argsort(-totals)[: self.max_features]])
        if self.weighting is None:
            return counts[:, self.terms_]
        self.weights_ = TfidfTransformer(**self.weighting)
        return self.weights_.fit_transform(counts[:, self.terms_])

    def transform(self, counts: Data) -> Data:
        known = counts[:, self.terms_]
        return known if self.weighting is None else self.weights_.transform(known)
