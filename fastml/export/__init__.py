"""Fitted models for other programs: as ONNX graphs, and as the trees that SHAP explains.

ONNX needs the ``onnx`` extra, which is imported when it is first used.
"""

from fastml._base.publishing import publish
from fastml.export._onnx import onnx_inputs, to_onnx
from fastml.export._shap import to_shap

__all__ = ["onnx_inputs", "to_onnx", "to_shap"]

publish(__name__)
