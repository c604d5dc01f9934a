"""What to try next when a model is poor. These work on any scikit-learn estimator or pipeline."""

from fastml._base.publishing import publish
from fastml.diagnostics._ablation import Ablation, Part, ablation
from fastml.diagnostics._diagnose import Diagnosis, diagnose
from fastml.diagnostics._errors import Confusion, ErrorAnalysis, GroupError, WorstRow, error_analysis
from fastml.diagnostics._rates import RateSweep, learning_rate_sweep
from fastml.diagnostics._trials import Curve

__all__ = [
    "Ablation",
    "Confusion",
    "Curve",
    "Diagnosis",
    "ErrorAnalysis",
    "GroupError",
    "Part",
    "RateSweep",
    "WorstRow",
    "ablation",
    "diagnose",
    "error_analysis",
    "learning_rate_sweep",
]

publish(__name__)
