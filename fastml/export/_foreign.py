"""Models that scikit-learn fitted: skl2onnx converts each, and its graph is joined to ours."""

from typing import Any

import numpy as np
import onnxruntime
from onnx import ModelProto, compose
from skl2onnx import convert_sklearn, get_model_alias
from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType, StringTensorType
from sklearn.base import is_classifier, is_outlier_detector

from fastml.export._graph import ML, OPSET, Answers, Column, Tensor, matrix_of, side_by_side
from fastml.export._unwrapping import refusal

TENSOR_TYPES = {np.float64: DoubleTensorType, np.float32: FloatTensorType, np.object_: StringTensorType}
OPSETS = {"": OPSET, ML: 3}  # skl2onnx writes no later operators for machine learning.
NO_CONVERTER = "there is no converter for its class."
FATAL = 4  # onnxruntime logs nothing less, since what it raises is reported.


def session_of(graph: ModelProto) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = FATAL
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(graph.SerializeToString(), options, ["CPUExecutionProvider"])


def _has_converter(kind: type) -> bool:
    try:
        get_model_alias(kind)
    except RuntimeError:
        return False
    return True


def _convertible(model: Any) -> Any:
    """skl2onnx knows a stand-in's class if it was imported under the switch, and otherwise scikit-learn's."""
    if _has_converter(type(model)):
        return model
    if _has_converter(theirs := vars(type(model)).get("_theirs", object)):
        plain = object.__new__(theirs)
        vars(plain).update(vars(model))
        return plain
    raise refusal(model, NO_CONVERTER)


def _converted(model: Any, dtypes: list[Any], width: int) -> tuple[ModelProto, Any]:
    """In the first dtype that works. Many of skl2onnx's converters, or their operators, are for float32 alone."""
    for dtype in dtypes:
        inputs = [("X", TENSOR_TYPES[dtype]([None, width]))]
        try:
            graph = convert_sklearn(model, initial_types=inputs, target_opset=OPSETS)
            session_of(graph)
        except Exception as error:  # Neither library has a common class for its errors.
            failure = error
        else:
            return graph, dtype
    reason = str(failure).strip().partition("\n")[0]
    raise refusal(model, f"skl2onnx gives no graph that runs. {reason}") from failure


def _methods(model: Any) -> list[str]:
    """What skl2onnx's outputs are, in order. A classifier's second is its probabilities only if it has any."""
    if is_classifier(model):
        return ["predict", "predict_proba"]
    if is_outlier_detector(model):
        return ["predict", "decision_function"]
    return [name for name in ("predict", "transform") if hasattr(model, name)]


def foreign(model: Any, columns: list[Column]) -> Answers:
    if hasattr(model, "build_analyzer"):
        raise refusal(model, "skl2onnx splits text into words by other rules.")
    model = _convertible(model)
    if all(column.kind == "O" for column in columns):
        X = side_by_side([column.alone() for column in columns])
        part, _ = _converted(model, [np.object_], len(columns))
    else:
        X = matrix_of(columns)
        part, dtype = _converted(model, [np.float32] if X.is_single else [np.float64, np.float32], len(columns))
        X = X.cast(dtype)
    graph = X.graph
    graph.is_single = True  # Even for float64, most converters store float32 coefficients.
    part = compose.add_prefix(part, graph.fresh_name("skl2onnx") + "_")
    X.op("Identity", name=part.graph.input[0].name)
    graph.nodes += part.graph.node
    graph.constants += part.graph.initializer
    graph.opsets = {opset.domain: opset.version for opset in part.opset_import} | graph.opsets
    # Probabilities are taken from before skl2onnx makes a dictionary of each row's.
    tables = {node.output[0]: node.input[0] for node in part.graph.node if node.op_type == "ZipMap"}
    outputs = [Tensor(graph, tables.get(one.name, one.name)) for one in part.graph.output]
    return dict(zip(_methods(model), outputs, strict=False))
