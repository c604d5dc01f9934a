"""What to try next when a model is poor. These work on any scikit-learn estimator or pipeline."""

from fastml.diagnostics._ablation import Ablation, ablation
from fastml.diagnostics._diagnose import Diagnosis, diagnose
from fastml.diagnostics._errors import ErrorAnalysis, error_analysis
from fastml.diagnostics._rates import RateSweep, learning_rate_sweep
from fastml.diagnostics._trials import Curve

__all__ = [
    "Ablation",
    "Curve",
    "Diagnosis",
    "ErrorAnalysis",
    "RateSweep",
    "ablation",
    "diagnose",
    "error_analysis",
    "learning_rate_sweep",
]
