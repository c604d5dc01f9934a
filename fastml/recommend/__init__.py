"""Recommendations from ratings."""

from fastml.recommend._filter import CollaborativeFilter

__all__ = ["CollaborativeFilter"]
