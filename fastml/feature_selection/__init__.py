"""Choosing columns."""

from fastml._base.publishing import publish
from fastml.feature_selection._information import mutual_information
from fastml.feature_selection._stepwise import StepwiseSelector

__all__ = ["StepwiseSelector", "mutual_information"]

publish(__name__)
