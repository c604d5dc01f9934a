"""Anomaly detection by density."""

from fastml._base.publishing import publish
from fastml.anomaly._gaussian import GaussianAnomalyDetector

__all__ = ["GaussianAnomalyDetector"]

publish(__name__)
