"""The public functions for ONNX. They import the extra's packages only when called."""

from importlib.util import find_spec
from typing import Any

from fastml._typing import Array, Data

PACKAGES = ("onnx", "onnxruntime", "skl2onnx")


def _require_extra() -> None:
    if missing := [name for name in PACKAGES if find_spec(name) is None]:
        raise ImportError(f"Export to ONNX needs {', '.join(missing)}. Install the extra: pip install 'fastml[onnx]'.")


def to_onnx(model: Any, X: Data) -> Any:
    """A fitted model as an ONNX graph, which has been run on rows of X and found to answer as the model does.

    Parameters
    ----------
    model : estimator
        A fitted model, transformer, pipeline or search. scikit-learn's own steps are converted by skl2onnx.
    X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
        Rows such as the model will be asked about. An array of numbers gives the graph one input, "X", of its dtype.
        Any other table gives an input of shape (n, 1) for each column that the model reads.

    Returns
    -------
    onnx.ModelProto
        Its outputs are named after the model's methods, in this order: "predict", "predict_proba",
        "decision_function", "score_samples" and "transform".

    Raises
    ------
    UnsupportedError
        Naming the model or the option that cannot be exported faithfully.

    Examples
    --------
    >>> import onnxruntime
    >>> import fastml
    >>> X = [[0.0], [1.0], [2.0], [3.0]]
    >>> model = fastml.LogisticRegression().fit(X, ["low", "low", "high", "high"])
    >>> session = onnxruntime.InferenceSession(fastml.export.to_onnx(model, X).SerializeToString())
    >>> session.run(["predict"], {"X": [[0.5], [2.5]]})[0].tolist()
    ['low', 'high']
    """
    _require_extra()
    from fastml.export._conversion import exported

    return exported(model, X)


def onnx_inputs(graph: Any, X: Data) -> dict[str, Array]:
    """The rows of X as the inputs of an exported graph, for onnxruntime's ``run``.

    Parameters
    ----------
    graph : onnx.ModelProto
        From :func:`to_onnx`.
    X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)

    Returns
    -------
    dict
        A dense array of the right dtype for each input. A gap is NaN among numbers, and "nan" among strings.

    Examples
    --------
    >>> import pandas as pd
    >>> import fastml
    >>> X = pd.DataFrame({"town": ["Ayr", None]})
    >>> graph = fastml.export.to_onnx(fastml.OneHotEncoder().fit(X), X)
    >>> fastml.export.onnx_inputs(graph, X)["town"].tolist()
    [['Ayr'], ['nan']]
    """
    _require_extra()
    from fastml.export._inputs import feed

    return feed(graph, X)
