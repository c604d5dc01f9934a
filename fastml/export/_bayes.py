"""Naive Bayes and the discriminants."""

from functools import reduce
from itertools import compress
from operator import add
from typing import Any

import numpy as np

from fastml._base.stats.gaussians import Gaussians
from fastml._typing import Array
from fastml.export._graph import Answers, Column, Tensor, matrix_of, side_by_side
from fastml.export._linear import for_each_class, most_probable
from fastml.export._tables import category_places
from fastml.naive_bayes._base import LEAST_LOG
from fastml.naive_bayes._columns import NUMERIC

FARTHEST = 1e300  # As in the density kernels, so that a distant row still has a most probable class.


def log_densities(gaussians: Gaussians, X: Tensor) -> Tensor:
    squares = [
        ((X - mean) * whitener if len(whitener) == 1 else (X - mean) @ whitener).reduce("SumSquare")
        for mean, whitener in zip(gaussians.means, gaussians.whiteners, strict=True)
    ]
    return side_by_side(squares).at_most(FARTHEST) * -0.5 + gaussians.offsets


def gaussian(model: Any, X: Tensor) -> Answers:
    joint = log_densities(model._gaussians(), X)
    decisions = joint.take([1]) - joint.take([0]) if len(model.classes_) == 2 else joint
    return most_probable(model, joint) | {"decision_function": decisions}


def linear_discriminant(model: Any, X: Tensor) -> Answers:
    centered = X - model.xbar_
    levels = model._joint(model.xbar_[None])[0, -len(model.coef_) :]
    scores = centered @ model.coef_.T + levels
    coordinates = centered @ model.scalings_[:, : model._n_features_out]
    return most_probable(model, for_each_class(model, scores)) | {"decision_function": scores, "transform": coordinates}


def multinomial(model: Any, X: Tensor) -> Answers:
    return most_probable(model, X @ model.feature_log_prob_.clip(LEAST_LOG).T + model._levels())


def bernoulli(model: Any, X: Tensor) -> Answers:
    if model.binarize is not None:
        X = (X.comparable(model.binarize) < X).cast(float)
    return most_probable(model, X @ model._log_odds + (model.class_log_prior_ + model._log_all_no))


def _category_logs(places: Tensor, table: Array) -> Tensor:
    """For each class, the sum over a row's places in a table of (classes, categories). The place -1 adds nothing."""
    return places.pick(np.pad(table.T.clip(LEAST_LOG), ((0, 1), (0, 0)))).reduce(keep=False)


def categorical(model: Any, X: Tensor) -> Answers:
    sizes = model.n_categories_
    places = (sizes > X).where((X < 0).where(-1.0, X + (sizes.cumsum() - sizes)), -1.0)
    logs = _category_logs(places.cast(np.int64), np.hstack(model.feature_log_prob_))
    return most_probable(model, logs + model.class_log_prior_)


def mixed(model: Any, columns: list[Column]) -> Answers:
    """A gap adds nothing, as an unseen category does."""
    parts = []
    is_numeric = model.kinds_ == NUMERIC
    if is_numeric.any():
        X = matrix_of(list(compress(columns, is_numeric)))
        gaps = X.op("IsNaN")
        for mean, scale, peak in model._gaussians().transpose(2, 0, 1):
            logs = (((X - mean) * scale) ** 2).at_most(FARTHEST) * -0.5 + peak
            parts.append(gaps.where(0.0, logs).reduce())
        parts = [side_by_side(parts)]
    others = compress(columns, ~is_numeric)
    for column, levels, table in zip(others, model.categories_, model.feature_log_prob_, strict=True):
        entries = {level: place for place, level in enumerate(levels.tolist())}
        parts.append(_category_logs(category_places(model, column, entries, -1, -1), table))
    priors = np.where(model.class_count_ > 0, model.class_log_prior_, -np.inf)
    return most_probable(model, reduce(add, parts) + priors)
