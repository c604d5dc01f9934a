"""Steps that are fitted and applied one after another."""

from fastml._base.publishing import publish
from fastml.pipeline._pipeline import Pipeline, make_pipeline

__all__ = ["Pipeline", "make_pipeline"]

publish(__name__)
