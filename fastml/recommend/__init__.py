"""Recommendations from ratings."""

from fastml._base.publishing import publish
from fastml.recommend._filter import CollaborativeFilter

__all__ = ["CollaborativeFilter"]

publish(__name__)
