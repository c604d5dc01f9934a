"""One model for each group of rows."""

from fastml._base.publishing import publish
from fastml.grouped._estimator import GroupedEstimator

__all__ = ["GroupedEstimator"]

publish(__name__)
