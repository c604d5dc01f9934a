"""scikit-learn's pipeline, with a short path for the usual call."""

from collections.abc import Callable
from copy import copy
from typing import Any, Self

from sklearn import get_config
from sklearn.pipeline import Pipeline as ParentPipeline
from sklearn.pipeline import make_pipeline as with_names
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from fastml._base.derived import Derived
from fastml._base.estimator import all_or_nothing
from fastml._base.input.columns import VECTORS, features_of, remember_columns, take_columns, take_groups
from fastml._base.search.plan import is_skipped
from fastml._base.stats.inference import Summary
from fastml._typing import Data
from fastml.pipeline._names import encoded_names
from fastml.pipeline._stages import model_input, transformed

PARAMETERS = frozenset({"steps", "transform_input", "memory", "verbose"})


def _model_has(method: str) -> Callable[["Pipeline"], bool]:
    return lambda self: bool(self.steps) and getattr(self.steps[-1][1], method) is not None


def _parent_has(method: str) -> Callable[["Pipeline"], bool]:
    return lambda self: getattr(super(Pipeline, self), method) is not None


class Pipeline(Derived, ParentPipeline):
    """Transformers and then a model, fitted and applied as one estimator. The steps may be of any library.

    It is scikit-learn's class, and takes all its options. In addition, ``y``, weights and offsets may be names of
    columns of X, and a fit that fails puts back every step's attributes.

    Parameters
    ----------
    steps : list of (str, estimator)
        A step may also be "passthrough" or None.
    transform_input : list of str, optional
        Metadata, such as a validation set, that goes through the earlier steps too. It needs metadata routing.
    memory : str or joblib.Memory, optional
        Where to cache fitted transformers.
    verbose : bool, default=False
        Print the time that each step takes to fit.

    Attributes
    ----------
    named_steps : Bunch
    classes_ : ndarray
        Those of the last step.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Those of the first step.

    Examples
    --------
    >>> from fastml import LinearRegression, Pipeline, PolynomialFeatures
    >>> model = Pipeline([("square", PolynomialFeatures(include_bias=False)), ("line", LinearRegression())])
    >>> model.fit([[0], [1], [2], [3]], [0, 1, 4, 9]).predict([[5]]).round(6)
    array([25.])
    >>> model.summary().names
    ['intercept', 'x0', 'x0^2']
    """

    steps: list[tuple[str, Any]]

    def __getitem__(self, index: int | str | slice) -> Any:
        part = super().__getitem__(index)
        if isinstance(index, slice) and index.indices(len(self))[0] == 0:
            remember_columns(part, *getattr(self, "_named_columns", ()))
        return part

    def _fitted_in_place(self) -> list[Any]:
        return _estimators_in(self.steps)

    def fit(self, X: Data, y: Data = None, **params: Any) -> Self:
        """Fit each transformer on the output of the one before, and then the last step.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame or Dask collection
            Whatever the first step takes.
        y : array-like or str, optional
            The target, or the name of its column.
        **params
            ``step__name=value`` goes to that step's fit. With metadata routing, each goes to the steps that ask for it.

        Returns
        -------
        self
        """
        self._train("fit", X, y, params)
        return self

    @available_if(_parent_has("fit_transform"))
    def fit_transform(self, X: Data, y: Data = None, **params: Any) -> Any:
        """As :meth:`fit`, but return the last step's output."""
        return self._train("fit_transform", X, y, params)

    @available_if(_model_has("fit_predict"))
    def fit_predict(self, X: Data, y: Data = None, **params: Any) -> Any:
        """As :meth:`fit`, but return the last step's labels."""
        return self._train("fit_predict", X, y, params)

    @available_if(_model_has("predict"))
    def predict(self, X: Data, **params: Any) -> Any:
        """Transform X, and call the last step's ``predict`` with ``params``."""
        return self._answer("predict", X, params)

    @available_if(_model_has("predict_proba"))
    def predict_proba(self, X: Data, **params: Any) -> Any:
        """Transform X, and call the last step's ``predict_proba`` with ``params``."""
        return self._answer("predict_proba", X, params)

    @available_if(_model_has("predict_log_proba"))
    def predict_log_proba(self, X: Data, **params: Any) -> Any:
        """Transform X, and call the last step's ``predict_log_proba`` with ``params``."""
        return self._answer("predict_log_proba", X, params)

    @available_if(_model_has("decision_function"))
    def decision_function(self, X: Data, **params: Any) -> Any:
        """Transform X, and call the last step's ``decision_function``. ``params`` need metadata routing."""
        return self._answer("decision_function", X, params)

    @available_if(_model_has("score_samples"))
    def score_samples(self, X: Data) -> Any:
        """Transform X, and call the last step's ``score_samples``."""
        return self._answer("score_samples", X, {})

    @available_if(_parent_has("transform"))
    def transform(self, X: Data, **params: Any) -> Any:
        """Put X through every step. ``params`` need metadata routing."""
        return self._answer("transform", X, params)

    @available_if(_model_has("score"))
    def score(self, X: Data, y: Data = None, sample_weight: Data = None, **params: Any) -> Any:
        """Transform X, and call the last step's ``score``, with any ``offset``. Each vector may name a column of X."""
        X, params = _take_named(X, params | {"y": y, "sample_weight": sample_weight})
        X = features_of(self, X)
        y = params.pop("y")
        if not params.keys() <= set(VECTORS) or _is_routing() or not self._is_plainly_fitted():
            return super().score(X, y, **params)
        given = {name: vector for name, vector in params.items() if vector is not None}
        return self.steps[-1][1].score(model_input(self, self.steps, X), y, **given)

    @available_if(_model_has("summary"))
    def summary(self, *args: Any, X: Data = None, **kwargs: Any) -> Summary:
        """The last step's ``summary``, with its terms named by the encoded columns, such as ``fuel_diesel``.

        A name has its ``ColumnTransformer`` branch before it only if another would be the same. The columns out of a
        step that has no ``get_feature_names_out`` are numbered.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame, optional
            For robust errors: what the pipeline was fitted to, before any step.
        *args, **kwargs
            For the last step's method, such as ``level`` and ``cov_type``. ``y``, ``sample_weight``, ``offset`` and
            ``groups`` may name columns of X.

        Returns
        -------
        Summary
        """
        check_is_fitted(self)
        *transformers, model = _flattened(self.steps)
        if (names := encoded_names(transformers)) is not None:
            model = copy(model)
            model._encoded_names = names
        if X is not None:
            if "groups" in kwargs:
                vectors = (kwargs.get(role) for role in VECTORS)
                X, kwargs["groups"] = take_groups(self, X, kwargs["groups"], *vectors)
            X, kwargs = _take_named(X, kwargs)
            kwargs["X"] = transformed(self, [("", step) for step in transformers], features_of(self, X))
        summary: Summary = model.summary(*args, **kwargs)
        return summary

    @all_or_nothing
    def _train(self, method: str, X: Data, y: Data, params: dict[str, Any]) -> Any:
        weights = [value for key, value in params.items() if _role(key) == "sample_weight"]
        remember_columns(self, y, *weights)
        X, params = _take_named(X, params | {"y": y})
        y = params.pop("y")
        if not self._fits_plainly(method, params):
            return getattr(super(), method)(X, y, **params)
        self.steps = list(self.steps)
        given: dict[str, dict[str, Any]] = {name: {} for name, _ in self.steps}
        for key, value in params.items():
            name, _, parameter = key.partition("__")
            given[name][parameter] = value
        *transformers, (last, model) = self.steps
        for name, step in transformers:
            if not is_skipped(step):
                X = step.fit_transform(X, y, **given[name])
        return getattr(model, method)(X, y, **given[last])

    def _fits_plainly(self, method: str, params: dict[str, Any]) -> bool:
        """Whether no option is in use and all is in order. If not, the parent fits, or says what is wrong."""
        has_options = self.memory is not None or self.verbose is not False or self.transform_input is not None
        has_extras = vars(self).keys() - PARAMETERS - {"_named_columns"}  # such as callbacks
        if has_options or has_extras or _is_routing() or not _is_well_formed(self.steps):
            return False
        *transformers, (_, model) = self.steps
        names = {name for name, step in self.steps if step is not None}
        return (
            all(is_skipped(step) or _offers(step, "fit_transform", "transform") for _, step in transformers)
            and _offers(model, "fit", method)
            and all("__" in key and key.partition("__")[0] in names for key in params)
        )

    def _is_plainly_fitted(self) -> bool:
        """A sufficient sign, since ``check_is_fitted`` builds every step's tags."""
        return bool(self.steps) and "n_features_in_" in getattr(self.steps[-1][1], "__dict__", ())

    def _answer(self, method: str, X: Data, params: dict[str, Any]) -> Any:
        if params:
            X, params = _take_named(X, params)
        X = features_of(self, X)
        if params or not self._is_plainly_fitted():
            return getattr(super(), method)(X, **params)
        if method == "transform":
            return transformed(self, self.steps, X)
        return getattr(self.steps[-1][1], method)(model_input(self, self.steps, X))


def make_pipeline(*steps: Any, memory: Any = None, transform_input: Any = None, verbose: bool = False) -> Pipeline:
    """A :class:`Pipeline` whose steps are named by their classes, in lower case.

    Parameters
    ----------
    *steps : estimators
    memory, transform_input, verbose
        As for :class:`Pipeline`.

    Returns
    -------
    Pipeline

    Examples
    --------
    >>> from fastml import PolynomialFeatures, Ridge, make_pipeline
    >>> list(make_pipeline(PolynomialFeatures(), Ridge()).named_steps)
    ['polynomialfeatures', 'ridge']
    """
    named = with_names(*steps).steps
    return Pipeline(named, transform_input=transform_input, memory=memory, verbose=verbose)


def coefficient_names(model: Any, count: int) -> list[str]:
    """Of a fitted model's ``count`` columns, as a pipeline encodes them. Columns without names are numbered."""
    *transformers, last = _flattened([("", model)])
    names = encoded_names(transformers) or list(getattr(last, "feature_names_in_", []))
    return names if len(names) == count else [f"x{j}" for j in range(count)]


def _is_routing() -> bool:
    return bool(get_config()["enable_metadata_routing"])


def _offers(step: Any, *methods: str) -> bool:
    return not isinstance(step, type) and all(hasattr(step, method) for method in methods)


def _is_well_formed(steps: Any) -> bool:
    if not (isinstance(steps, list) and steps and all(isinstance(pair, tuple) and len(pair) == 2 for pair in steps)):
        return False
    names = {name for name, _ in steps if isinstance(name, str) and "__" not in name}
    return len(names - PARAMETERS) == len(steps)


def _role(key: str) -> str:
    """``sample_weight`` for ``ridge__sample_weight``."""
    return key.rpartition("__")[2]


def _take_named(X: Data, params: dict[str, Any]) -> tuple[Data, dict[str, Any]]:
    """X without the columns that the vectors among ``params`` name; and ``params`` with those columns."""
    X, columns = take_columns(X, **{key: value for key, value in params.items() if _role(key) in VECTORS})
    return X, params | columns


def _flattened(steps: list[tuple[str, Any]]) -> list[Any]:
    """The estimators in the order in which they run, with nested pipelines opened."""
    nested = (_flattened(step.steps) if isinstance(step, ParentPipeline) else [step] for _, step in steps)
    return [step for group in nested for step in group if not is_skipped(step)]


def _estimators_in(value: Any) -> list[Any]:
    """With those among their parameters, which a composite step may fit in place."""
    if isinstance(value, list | tuple):
        return [found for item in value for found in _estimators_in(item)]
    if not (_offers(value, "fit") and hasattr(value, "__dict__")):
        return []
    parameters = [item for name, item in vars(value).items() if not name.startswith("_") and not name.endswith("_")]
    return [value, *_estimators_in(parameters)]
