"""A whole model as a graph. Sample rows go through each step beside it, to show the step's shapes and dtypes."""

from typing import Any

import numpy as np
from onnx import ModelProto, ValueInfoProto, helper
from scipy import sparse

from fastml._base.estimator import Estimator
from fastml._base.input.columns import features_of
from fastml._base.input.features import take_rows, to_dense
from fastml._base.input.frames import column_names, is_frame
from fastml._base.maps.steps import passes_through
from fastml._base.maps.table import select_columns
from fastml._typing import Array, Data
from fastml.compose._columns import is_drop, positions_of, with_plain_lists
from fastml.export._checking import require_same_answers
from fastml.export._converters import COLUMN_MAPS, NAMESAKES, OF_COLUMNS, OF_MATRIX
from fastml.export._foreign import NO_CONVERTER, foreign
from fastml.export._graph import Answers, Column, Graph, Tensor, columns_of, element_type, matrix_of
from fastml.export._inputs import as_table, declare
from fastml.export._unwrapping import library_name, refusal, unwrapped

METHODS = ("predict", "predict_proba", "decision_function", "score_samples", "transform")
CHECKED_ROWS = 1000  # Enough to show a wrong graph, and few enough that any model answers at once.


def _class_of(model: Any) -> type:
    """For a stand-in that extends one of our classes, that class."""
    ours: type = vars(type(model)).get("_ours", type(model))
    return ours if isinstance(model, ours) else type(model)


def _selects_columns(model: Any) -> bool:
    return library_name(model) is not None and hasattr(model, "get_support")


def _is_known(model: Any) -> bool:
    has_converter = _class_of(model) in OF_MATRIX | OF_COLUMNS | COLUMN_MAPS
    return has_converter or library_name(model) in ("Pipeline", "ColumnTransformer") or _selects_columns(model)


def _prepared(model: Any) -> Any:
    model = unwrapped(model)
    ours = NAMESAKES.get(library_name(model))
    if ours is None or isinstance(model, ours):
        return model
    namesake: Any = object.__new__(ours)
    vars(namesake).update(vars(model))
    return namesake


def _is_single(table: Data) -> bool:
    return (np.asarray(table) if is_frame(table) else table).dtype == np.float32


def _through_steps(steps: list[Any], columns: list[Column], sample: Data) -> tuple[list[Column], Data]:
    for step in steps:
        if not passes_through(step):
            output = step.transform(sample)
            columns = _transformed(step, columns, sample, output)
            sample = output
    return columns, sample


def _column_groups(model: Any, columns: list[Column], sample: Data) -> list[Column]:
    fitted = list(getattr(model, "feature_names_in_", range(model.n_features_in_)))
    places = {name: place for place, name in enumerate(fitted)}
    names = column_names(sample) if hasattr(model, "feature_names_in_") else None
    out = []
    for name, step, selection in map(with_plain_lists, model.transformers_):
        positions = positions_of(selection, places, len(fitted))
        if is_drop(step) or not positions.size:
            continue
        sources = np.array([names.index(fitted[at]) if names else at for at in positions.ravel()])
        rows = sample[:, sources] if sparse.issparse(sample) else select_columns(sample, sources)
        rows = rows if positions.ndim else np.asarray(rows)[:, 0]
        out += _weighted(model, name, _through_steps([step], [columns[source] for source in sources], rows)[0])
    return out


def _union(model: Any, columns: list[Column], sample: Data) -> list[Column]:
    out = []
    for name, step in model.transformer_list:
        if not is_drop(step):
            out += _weighted(model, name, _through_steps([step], columns, sample)[0])
    return out


def _weighted(model: Any, name: str, columns: list[Column]) -> list[Column]:
    weight = (model.transformer_weights or {}).get(name)
    return columns if weight is None else columns_of(matrix_of(columns) * weight, len(columns))


def _transformed(step: Any, columns: list[Column], sample: Data, output: Data) -> list[Column]:
    """The columns that a step gives, rounded as its ``output`` for the sample is."""
    model = _prepared(step)
    name = library_name(model)
    if name == "Pipeline":
        return _through_steps([inner for _, inner in model.steps], columns, sample)[0]
    if name == "ColumnTransformer":
        columns = _column_groups(model, columns, sample)
    elif name == "FeatureUnion":
        columns = _union(model, columns, sample)
    elif _class_of(model) in COLUMN_MAPS:
        columns = COLUMN_MAPS[_class_of(model)](model, columns)
    elif _selects_columns(model):
        columns = [columns[place] for place in model.get_support(indices=True)]
    else:
        answers = _own_answers(model, columns)
        if "transform" not in answers:
            raise refusal(model, "its transform has no converter.")
        columns = columns_of(answers["transform"].cast(float).reshape(output.shape[1]), output.shape[1])
    if not _is_single(output):
        return columns
    return columns_of(matrix_of(columns).cast(np.float32).widened(), len(columns))


def _own_answers(model: Any, columns: list[Column]) -> Answers:
    """Of a model that is not made of steps."""
    kind = _class_of(model)
    if kind in OF_COLUMNS:
        return OF_COLUMNS[kind](model, columns)
    if kind in OF_MATRIX:
        return OF_MATRIX[kind](model, matrix_of(columns))
    return foreign(model, columns)


def _answers(model: Any, columns: list[Column], sample: Data) -> Answers:
    inner = unwrapped(model)
    if library_name(inner) == "Pipeline" and not passes_through(inner.steps[-1][1]):
        *steps, last = (step for _, step in inner.steps)
        return _answers(last, *_through_steps(steps, columns, sample))
    if hasattr(model, "predict"):
        return _own_answers(_prepared(inner), columns)
    return {"transform": matrix_of(_transformed(model, columns, sample, model.transform(sample)))}


def _as_array(answer: Data) -> Array:
    array = to_dense(answer) if sparse.issparse(answer) else np.asarray(answer)
    is_text = array.dtype.kind in "OUT" and isinstance(array.flat[0], str)
    return array.astype(object) if is_text else np.array(array.tolist()) if array.dtype.hasobject else array


def _output(method: str, tensor: Tensor, like: Array) -> ValueInfoProto:
    tensor = tensor if like.dtype.hasobject else tensor.cast(like.dtype)
    tensor.reshape(*like.shape[1:]).op("Identity", name=method)
    return helper.make_tensor_value_info(method, element_type(like.dtype), ["rows", *like.shape[1:]])


def exported(model: Any, X: Data) -> ModelProto:
    inner = unwrapped(model)
    if isinstance(inner, Estimator) and not _is_known(inner):  # Its methods may not even take a table.
        raise refusal(inner, NO_CONVERTER)
    X = as_table(features_of(model, X))
    if not X.shape or not X.shape[0]:
        raise ValueError("X must have at least one row, on which the graph is checked.")
    sample = take_rows(X, np.linspace(0, X.shape[0] - 1, min(X.shape[0], CHECKED_ROWS)).astype(int))
    main = next((method for method in ("predict", "transform") if hasattr(inner, method)), None)
    if main is None:
        raise refusal(inner, "it has neither predict nor transform.")
    getattr(inner, main)(sample)  # Rows that do not suit the model get its own error.
    graph = Graph()
    answers = _answers(inner, declare(graph, X), sample)
    methods = [method for method in METHODS if method in answers and hasattr(inner, method)]
    expected = {method: _as_array(getattr(inner, method)(sample)) for method in methods}
    if taken := [one.name for one in graph.inputs if one.name in expected]:
        raise refusal(model, f"its column {taken[0]!r} has the name of an output.")
    outputs = [_output(method, answers[method], answer) for method, answer in expected.items()]
    finished = graph.finish(type(inner).__name__, outputs)
    require_same_answers(inner, finished, sample, expected, single=graph.is_single)
    return finished
