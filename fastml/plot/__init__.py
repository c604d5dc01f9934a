"""The course's pictures. Each function draws on a given Axes, or a new one, and returns it.

They need matplotlib, which the ``plot`` extra installs.
"""

from fastml._base.publishing import publish
from fastml.plot._curves import cost_history, learning_curve, validation_curve
from fastml.plot._images import image_grid
from fastml.plot._paths import centroid_paths, cost_contours
from fastml.plot._regions import decision_boundary, density_contours
from fastml.plot._searches import search_scores
from fastml.plot._tree import decision_tree

__all__ = [
    "centroid_paths",
    "cost_contours",
    "cost_history",
    "decision_boundary",
    "decision_tree",
    "density_contours",
    "image_grid",
    "learning_curve",
    "search_scores",
    "validation_curve",
]

publish(__name__)
