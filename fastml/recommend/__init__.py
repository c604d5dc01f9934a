"""Recommendations from ratings, clicks or purchases."""

from fastml._base.publishing import publish
from fastml.recommend._filter import CollaborativeFilter
from fastml.recommend._implicit import ImplicitFilter

__all__ = ["CollaborativeFilter", "ImplicitFilter"]

publish(__name__)
