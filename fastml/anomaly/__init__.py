"""Anomaly detection by density."""

from fastml.anomaly._gaussian import GaussianAnomalyDetector

__all__ = ["GaussianAnomalyDetector"]
