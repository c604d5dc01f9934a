"""Learning from a few labels and many unlabelled rows."""

from fastml._base.publishing import publish
from fastml.semi_supervised._graph import LabelPropagation, LabelSpreading

__all__ = ["LabelPropagation", "LabelSpreading"]

publish(__name__)
