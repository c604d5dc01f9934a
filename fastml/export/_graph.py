"""An ONNX graph, written as arithmetic on tensors.

All of it is float64. The ready-made operators for linear models and SVMs hold float32 coefficients, which an offset in
the data magnifies into other answers.
"""

from itertools import count, groupby
from typing import Any, NamedTuple

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from fastml._base.rules import UnsupportedError
from fastml._typing import Array

ML = "ai.onnx.ml"
OPSET = 21
IR_VERSION = 10  # The one that came with this opset.
GAP = "nan"  # ONNX has no null string. This is what onnxruntime makes of a NaN among strings.


def element_type(dtype: Any) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


class Tensor:
    """A value in a graph. Its first axis is the rows, and it has at least two."""

    __array_ufunc__ = None

    def __init__(self, graph: "Graph", name: str, *, is_single: bool = False) -> None:
        self.graph = graph
        self.name = name
        self.is_single = is_single  # Whether it is float64 only in the graph, and float32 for the model.

    def widened(self) -> "Tensor":
        """Of float32."""
        self.graph.is_single = True
        return Tensor(self.graph, self.cast(float).name, is_single=True)

    def comparable(self, number: Any) -> float:
        """NumPy rounds a Python number to the precision of the array that it is compared with."""
        return float(np.result_type(np.float32 if self.is_single else float, number).type(number))

    def op(self, kind: str, *others: Any, **attributes: Any) -> "Tensor":
        return self.graph.node(kind, self, *others, **attributes)

    def _with(self, kind: str, other: Any) -> "Tensor":
        """A number is given two axes, since onnxruntime folds a scalar factor into a product as float32."""
        return self.op(kind, other if isinstance(other, Tensor) else np.atleast_2d(np.asarray(other, float)))

    def __add__(self, other: Any) -> "Tensor":
        return self._with("Add", other)

    def __sub__(self, other: Any) -> "Tensor":
        return self._with("Sub", other)

    def __mul__(self, other: Any) -> "Tensor":
        return self._with("Mul", other)

    def __truediv__(self, other: Any) -> "Tensor":
        return self._with("Div", other)

    def __pow__(self, other: Any) -> "Tensor":
        return self._with("Pow", other)

    def __matmul__(self, other: Any) -> "Tensor":
        return self._with("MatMul", other)

    def __gt__(self, other: Any) -> "Tensor":
        return self._with("Greater", other)

    def __lt__(self, other: Any) -> "Tensor":
        return self._with("Less", other)

    def __neg__(self) -> "Tensor":
        return self.op("Neg")

    def affine(self, weights: Array, biases: Any) -> "Tensor":
        return self._with("MatMul", weights)._with("Add", biases)

    def at_least(self, low: Any) -> "Tensor":
        return self._with("Less", low).where(np.asarray(low, float), self)

    def at_most(self, high: Any) -> "Tensor":
        return self._with("Greater", high).where(np.asarray(high, float), self)

    def where(self, yes: Any, no: Any) -> "Tensor":
        return self.op("Where", yes, no)

    def cast(self, dtype: Any) -> "Tensor":
        return self.op("Cast", to=element_type(dtype))

    def reshape(self, *row_shape: int) -> "Tensor":
        return self.op("Reshape", [-1, *row_shape])

    def take(self, places: Any, axis: int = 1) -> "Tensor":
        return self.op("Gather", np.asarray(places, np.int64), axis=axis)

    def pick(self, values: Array) -> "Tensor":
        """``values[self]``. A place beyond the end is an error when the graph runs."""
        return self.graph.node("Gather", values, self)

    def reduce(self, how: str = "Sum", axis: int = 1, *, keep: bool = True) -> "Tensor":
        return self.op(f"Reduce{how}", [axis], keepdims=int(keep))

    def argmax(self) -> "Tensor":
        return self.op("ArgMax", axis=1)

    def softmax(self) -> "Tensor":
        return self.op("Softmax", axis=1)

    def log_expit(self) -> "Tensor":
        return self.at_most(0) - ((-self.op("Abs")).op("Exp") + 1).op("Log")

    def expit(self) -> "Tensor":
        """Unlike onnxruntime's Sigmoid, it keeps the digits of a tiny probability."""
        return self.log_expit().op("Exp")


Answers = dict[str, Tensor]  # By the name of the model's method.


def side_by_side(parts: list[Tensor], axis: int = 1) -> Tensor:
    return parts[0] if len(parts) == 1 else parts[0].op("Concat", *parts[1:], axis=axis)


class Column(NamedTuple):
    """One column of a tensor of ``width`` columns."""

    block: Tensor
    place: int
    width: int
    kind: str  # "f" for float64, "i" for int64, "O" for strings; for anything else, why it cannot be read.

    def alone(self) -> Tensor:
        if self.kind not in ("f", "i", "O"):
            raise UnsupportedError(self.kind)
        return self.block if self.width == 1 else self.block.take([self.place])


def columns_of(block: Tensor, width: int, kind: str = "f") -> list[Column]:
    return [Column(block, place, width, kind) for place in range(width)]


def matrix_of(columns: list[Column]) -> Tensor:
    """The columns as one tensor of float64."""
    parts = []
    for block, neighbours in groupby(columns, lambda column: column.block):
        run = list(neighbours)
        places = [column.place for column in run]
        if run[0].kind not in ("f", "i"):
            reason = "Strings cannot be exported as numbers. Convert or encode the column."
            raise UnsupportedError(reason if run[0].kind == "O" else run[0].kind)
        part = block if places == list(range(run[0].width)) else block.take(places)
        parts.append(part if run[0].kind == "f" else part.cast(float))
    joined = side_by_side(parts)
    return Tensor(joined.graph, joined.name, is_single=all(column.block.is_single for column in columns))


class Graph:
    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self.inputs: list[ValueInfoProto] = []
        self.opsets = {"": OPSET, ML: 4}
        self.is_single = False  # Whether the model or the graph rounds to float32 on the way.
        self._numbers = count()

    def fresh_name(self, kind: str) -> str:
        return f"fastml_{kind}_{next(self._numbers)}"

    def input(self, name: str, dtype: Any, width: int) -> Tensor:
        self.inputs.append(helper.make_tensor_value_info(name, element_type(dtype), ["rows", width]))
        return Tensor(self, name)

    def _name_of(self, value: Any) -> str:
        if isinstance(value, Tensor):
            return value.name
        array = np.asarray(value)
        array = array.astype(object) if array.dtype.kind in "UT" else array
        self.constants.append(numpy_helper.from_array(array, self.fresh_name("constant")))
        return str(self.constants[-1].name)

    def node(self, kind: str, *inputs: Any, name: str | None = None, **attributes: Any) -> Tensor:
        """Inputs that are not tensors become constants."""
        name = name or self.fresh_name(kind)
        attributes = {
            key: numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
            for key, value in attributes.items()
        }
        self.nodes.append(helper.make_node(kind, list(map(self._name_of, inputs)), [name], **attributes))
        return Tensor(self, name)

    def finish(self, title: str, outputs: list[ValueInfoProto]) -> ModelProto:
        """Without the nodes, constants and inputs that no output needs."""
        needed = {output.name for output in outputs}
        nodes = []
        for node in reversed(self.nodes):
            if needed.intersection(node.output):
                needed.update(node.input)
                nodes.append(node)
        inputs = [one for one in self.inputs if one.name in needed]
        constants = [one for one in self.constants if one.name in needed]
        graph = helper.make_graph(nodes[::-1], title, inputs, outputs, constants)
        domains = {"", *(node.domain for node in nodes)}
        opsets = [helper.make_opsetid(*opset) for opset in self.opsets.items() if opset[0] in domains]
        return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="fastml")
