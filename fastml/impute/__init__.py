"""Filling in gaps."""

from fastml._base.publishing import publish
from fastml.impute._simple import SimpleImputer

__all__ = ["SimpleImputer"]

publish(__name__)
