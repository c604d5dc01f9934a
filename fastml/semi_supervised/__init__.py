"""Learning from a few labels and many unlabelled rows."""

from fastml.semi_supervised._graph import LabelPropagation, LabelSpreading

__all__ = ["LabelPropagation", "LabelSpreading"]
