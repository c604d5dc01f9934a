"""One model for each group of rows."""

from collections.abc import Callable, Hashable
from copy import deepcopy
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import MetaEstimatorMixin, clone, is_classifier, is_regressor
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from fastml._backend import kernels
from fastml._base import rules
from fastml._base.driver import warn
from fastml._base.estimator import Estimator, all_or_nothing
from fastml._base.input.columns import VECTORS, features_of, remember_columns, take_columns
from fastml._base.input.features import known_features
from fastml._base.input.names import record_names
from fastml._base.models.separate_fits import Samples, SeparateFits
from fastml._base.rules import UnsupportedError
from fastml._base.search.protocol import attempt
from fastml._types.batch import Problems
from fastml._typing import Array, Data
from fastml.grouped._answers import for_all_classes, joined, with_gaps
from fastml.grouped._ids import MOST_NAMED, SEARCHABLE, as_keys, ids_to_fit, index_of, listed, places_of, read_ids
from fastml.linear_model._batch import ONE_CLASS, LinearFits, linear_batch
from fastml.pipeline._pipeline import coefficient_names

INHERITED_TAGS = (
    "estimator_type",
    "input_tags",
    "target_tags",
    "classifier_tags",
    "regressor_tags",
    "transformer_tags",
)


def _has(method: str) -> Callable[[Any], bool]:
    return lambda grouped: hasattr(grouped.estimator, method)


class GroupedEstimator(MetaEstimatorMixin, Estimator):
    """One model for each group of rows, such as each shop or each customer.

    Each group gets what a fit to its rows alone would give. Least squares, ridge, lasso, the elastic net, logistic
    regression and the generalised linear models are fitted as one batch, at microseconds for a small group. Any other
    estimator is cloned and fitted for each group in turn.

    A group that cannot be fitted is named in a warning and in ``failures_``, and spoils no other.

    Parameters
    ----------
    estimator : estimator
        It is cloned, and so stays unfitted.
    by : str, optional
        The column of X that holds the ids, for calls that are given no ``groups``, as in a search.
    handle_unknown : {"error", "nan"}, default="error"
        For rows whose group has no model, being unseen or having failed: a ``ValueError`` that names the group, or
        NaN in those rows (None among labels that are not numbers).

    Attributes
    ----------
    groups_ : ndarray of shape (n_groups,)
        The ids, sorted if they can be.
    failures_ : dict
        The error of each group that could not be fitted, by its id.
    coef_ : ndarray of shape (n_groups, n_features) or (n_groups, n_outputs, n_features)
        If the models have coefficients. NaN for a group that failed, and for a class that a group lacks.
    intercept_ : ndarray of shape (n_groups,) or (n_groups, n_outputs)
    classes_ : ndarray of shape (n_classes,)
        For a classifier, those of all the groups.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> from fastml import GroupedEstimator, LinearRegression
    >>> X, y, shops = [[0], [0], [1], [1]], [1, 5, 3, 4], ["north", "south", "north", "south"]
    >>> model = GroupedEstimator(LinearRegression()).fit(X, y, groups=shops)
    >>> model.coef_.round(9)
    array([[ 2.],
           [-1.]])
    >>> model.predict([[2], [2]], groups=["south", "north"]).round(9)
    array([3., 5.])
    """

    _rules: ClassVar = {
        "estimator": rules.Rule("an estimator", lambda value: hasattr(value, "fit") and not isinstance(value, type)),
        "by": rules.NONE | rules.instance("the name of a column", str),
        "handle_unknown": rules.one_of("error", "nan"),
    }
    _batch: dict[str, Any] | None  # the fields of LinearFits, for all the groups
    _models: dict[int, Any]  # those that were fitted alone, by their group's place
    _fitted: Array  # whether each group has a model
    _column: str | None  # that held the ids
    _index: dict[Any, int] | None  # each id's place, unless they can be searched
    _template: Any  # the estimator as it was at the fit

    def __init__(self, estimator: Any, *, by: str | None = None, handle_unknown: str = "error") -> None:
        self.estimator = estimator
        self.by = by
        self.handle_unknown = handle_unknown

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inner = deepcopy(get_tags(self.estimator))
        for name in INHERITED_TAGS:
            setattr(tags, name, getattr(inner, name))
        return tags

    def _split(
        self, X: Data, groups: Data, column: str | None, y: Data, params: dict[str, Data]
    ) -> tuple[Samples, Data]:
        """The samples and the ids, with the columns that are named taken out of X."""
        if groups is None and column is None:
            raise ValueError(
                "GroupedEstimator needs groups=: an id for each row, or the name of a column of X. A search keeps its "
                "own groups= for the splitter, so there name the column with GroupedEstimator(estimator, by=...)."
            )
        if groups is not None and not isinstance(groups, str) and column in getattr(X, "columns", ()):
            X = take_columns(X, groups=column)[0]
        named = {name: params[name] for name in VECTORS if name in params}
        X, vectors = take_columns(X, groups=column if groups is None else groups, y=y, **named)
        ids = vectors.pop("groups")
        return Samples(X, vectors.pop("y"), params | vectors), ids

    @all_or_nothing
    def fit(self, X: Data, y: Data = None, groups: Data = None, sample_weight: Data = None, **params: Data) -> Self:
        """Fit a model to each group's rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_targets), optional
        groups : array-like of shape (n_samples,) or str
            Each row's id, of any hashable type and in any order; or the name of the column of X that holds them. That
            column is then no feature, and later calls find it by themselves.
        sample_weight : array-like of shape (n_samples,), optional
        **params
            For the estimator's ``fit``, such as ``offset``. One with an entry for each row is cut up with the rows.

        Returns
        -------
        self
        """
        self._forget()
        self._column = groups if isinstance(groups, str) else self.by
        self._template = clone(self.estimator)
        remember_columns(self, y, sample_weight)
        samples, ids = self._split(X, groups, self.by, y, params | {"sample_weight": sample_weight})
        self.groups_, _, codes = ids_to_fit(ids, samples.n)
        self._index = None if self.groups_.dtype.kind in SEARCHABLE else index_of(self.groups_)
        separate = SeparateFits(self._template, samples)
        self._fit_groups(separate, Problems(*kernels.row_sets.rows_by_code(codes, len(self.groups_))))
        self._report(separate)
        record_names(self, samples.X)
        return self

    def _fit_groups(self, separate: SeparateFits, problems: Problems) -> None:
        """In a batch, and alone whatever that declines."""
        samples = separate.samples
        starts, rows, _ = problems
        assert rows is not None
        batch = linear_batch(self._template, samples.X, samples.y, samples.params)
        fits = None if batch is None else batch.fit(problems)
        self._fitted = np.zeros(len(self.groups_), bool) if fits is None else fits.iterations > 0
        left = ~self._fitted
        if batch is not None and left.any() and (lone := batch.with_one_class(problems)).any():
            separate.fail(np.flatnonzero(lone).tolist(), UnsupportedError(ONE_CLASS))
            left &= ~lone
        alone = ((place, rows[starts[place] : starts[place + 1]]) for place in np.flatnonzero(left).tolist())
        self._models = dict(separate.fit(alone))
        self._fitted[list(self._models)] = True
        self._batch = None if fits is None else fits._asdict()
        if fits is not None:
            for place, model in self._models.items():
                fits.put(place, model)
            if fits.classes is not None:
                self.classes_ = fits.classes
        elif self._models and is_classifier(self._template):
            classes: list[Any] = [getattr(model, "classes_", None) for model in self._models.values()]
            if all(isinstance(own, np.ndarray) and own.ndim == 1 for own in classes):
                self.classes_ = np.unique(np.concatenate(classes))

    def _report(self, separate: SeparateFits) -> None:
        """Each kind of error or warning once, with the groups that gave it."""
        ids = self.groups_
        reasons = [
            f"For {listed(ids[places])}: {error}" for error, places in list(separate.errors.items())[:MOST_NAMED]
        ]
        if separate.first_error is not None and not self._fitted.any():
            separate.first_error.add_note("\n".join(["No group could be fitted.", *reasons]))
            raise separate.first_error
        self.failures_ = {key: error for error, places in separate.errors.items() for key in as_keys(ids[places])}
        for (category, message), places in separate.warnings.items():
            warn(f"For {listed(ids[places])}: {message}", category)
        if reasons:
            summary = f"{len(self.failures_):,} of {len(ids):,} groups could not be fitted; failures_ lists them."
            warn("\n".join([summary, *reasons]), FitFailedWarning)

    def _places(self, ids: Array, *, strict: bool) -> Array:
        """Each id's place in ``groups_``. Without a model it is -1, or else an error."""
        places = places_of(ids, self.groups_, self._index)
        unseen = places < 0
        failed = ~(unseen | self._fitted[places])
        advice = "Leave out such rows, or set handle_unknown='nan'."
        if strict and unseen.any():
            raise ValueError(
                f"There is no model for the unseen {listed(ids[unseen])}: the fit had {listed(self.groups_)}. {advice}"
            )
        if strict and failed.any():
            error = self.failures_[as_keys(self.groups_[places[failed][:1]])[0]]
            raise ValueError(f"There is no model for {listed(ids[failed])}, whose fit failed ({error}) {advice}")
        places[failed] = -1
        return places

    def _answer(self, method: str, X: Data, groups: Data, params: dict[str, Data]) -> Data:
        check_is_fitted(self)
        samples, ids = self._split(features_of(self, X), groups, self._column, None, params)
        distinct, _, codes = read_ids(ids, samples.n)
        places = self._places(distinct, strict=self.handle_unknown == "error")
        gaps = places < 0
        if not gaps.any():
            return self._answer_rows(method, samples, kernels.dictionary.renumber(codes, places))
        if self._batch is not None:  # any model will do, for answers that are then dropped
            answer = self._answer_rows(method, samples, np.where(gaps, self._fitted.argmax(), places)[codes])
            return with_gaps(answer, gaps[codes])
        # A model may refuse the rows of other groups, so only one is ever shown to it, and only to learn a shape.
        known = ~gaps[codes]
        rows = np.flatnonzero(known) if known.any() else np.array([0])
        owners = places[codes[rows]] if known.any() else np.array([self._fitted.argmax()])
        answer = self._answer_rows(method, Samples(*samples.take(rows)), owners)
        return with_gaps(answer[(known.cumsum() - 1).clip(0)], ~known)

    def _answer_rows(self, method: str, samples: Samples, codes: Array) -> Data:
        """Each row by the model at the place that its code gives."""
        codes = codes.astype(np.int32, copy=False)
        if self._batch is not None:
            X = known_features(self, samples.X, finite=False)
            return LinearFits(**self._batch).answer(self._template, method, X, codes, **samples.params)
        starts, rows = kernels.row_sets.rows_by_code(codes, len(self.groups_))
        answers = []
        for place in np.flatnonzero(np.diff(starts)).tolist():
            model = self._models[place]
            X, _, params = samples.take(rows[starts[place] : starts[place + 1]])
            answer = getattr(model, method)(X, **params)
            answers.append(for_all_classes(answer, method, model, getattr(self, "classes_", None)))
        return joined(answers, rows)

    @available_if(_has("predict"))
    def predict(self, X: Data, groups: Data = None, **params: Data) -> Array:
        """Each row's prediction by its own group's model.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        groups : array-like of shape (n_samples,) or str, optional
            By default, the column that held the ids at the fit.
        **params
            For the estimator's ``predict``, such as ``offset``.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
        """
        return np.asarray(self._answer("predict", X, groups, params))

    @available_if(_has("predict_proba"))
    def predict_proba(self, X: Data, groups: Data = None) -> Array:
        """The probability of each of ``classes_``. A class that the row's group never had gets 0.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        groups : array-like of shape (n_samples,) or str, optional

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return np.asarray(self._answer("predict_proba", X, groups, {}))

    @available_if(_has("decision_function"))
    def decision_function(self, X: Data, groups: Data = None) -> Array:
        """Each row's scores by its own group's model. A class that the group never had gets ``-inf``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        groups : array-like of shape (n_samples,) or str, optional

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
        """
        return np.asarray(self._answer("decision_function", X, groups, {}))

    @available_if(_has("transform"))
    def transform(self, X: Data, groups: Data = None) -> Data:
        """Each row as its own group's model transforms it.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        groups : array-like of shape (n_samples,) or str, optional

        Returns
        -------
        {ndarray, sparse matrix} of shape (n_samples, n_outputs)
        """
        return self._answer("transform", X, groups, {})

    @available_if(_has("transform"))
    def fit_transform(self, X: Data, y: Data = None, groups: Data = None, **params: Data) -> Data:
        """``fit``, and then ``transform`` of the same rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,), optional
        groups : array-like of shape (n_samples,) or str
        **params
            For ``fit``.

        Returns
        -------
        {ndarray, sparse matrix} of shape (n_samples, n_outputs)
        """
        return self.fit(X, y, groups, **params).transform(X, groups)

    @available_if(lambda self: is_classifier(self.estimator) or is_regressor(self.estimator))
    def score(self, X: Data, y: Data, groups: Data = None, sample_weight: Data = None, **params: Data) -> float:
        """Over all the rows together: the accuracy of a classifier, or the R squared of a regressor.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
        groups : array-like of shape (n_samples,) or str, optional
        sample_weight : array-like of shape (n_samples,), optional
        **params
            For ``predict``.

        Returns
        -------
        float
        """
        X, vectors = take_columns(X, y=y, sample_weight=sample_weight)
        metric = accuracy_score if is_classifier(self.estimator) else r2_score
        return float(metric(vectors["y"], self.predict(X, groups, **params), sample_weight=vectors["sample_weight"]))

    def estimator_for(self, group: Hashable) -> Any:
        """One group's fitted model, as an estimator of its own.

        A model from a batch has its coefficients and predicts as any other. It has no ``history_``, ``dual_gap_``,
        ``singular_``, ``summary`` or ``partial_fit``, which need more of its rows than a batch keeps.

        Parameters
        ----------
        group : hashable
            One of ``groups_``.

        Returns
        -------
        estimator
        """
        check_is_fitted(self)
        place = int(self._places(read_ids([group], 1).values, strict=True)[0])
        if self._batch is None or place in self._models:
            return deepcopy(self._models[place])
        return LinearFits(**self._batch).model(place, self._template, getattr(self, "feature_names_in_", None))

    def _coefficients(self) -> tuple[Array, Array]:
        check_is_fitted(self)
        if self._batch is not None:
            return LinearFits(**self._batch).coefficients()
        table = LinearFits.like(next(iter(self._models.values())), len(self.groups_), getattr(self, "classes_", None))
        for place, model in self._models.items():
            if isinstance(attempt(table.put, place, model), ValueError):
                raise AttributeError("The groups' coefficients differ in shape. Ask each model, by estimator_for.")
        return table.coefficients()

    @property
    def coef_(self) -> Array:
        return self._coefficients()[0]

    @property
    def intercept_(self) -> Array:
        return self._coefficients()[1]

    def _coefficient_names(self, count: int) -> list[str]:
        """Numbered unless all groups agree, since each group's encoder finds its own levels."""
        if self._batch is not None:
            return coefficient_names(self, count)
        first, *others = (coefficient_names(model, count) for model in self._models.values())
        return first if all(names == first for names in others) else [f"x{j}" for j in range(count)]

    def coef_table(self) -> Any:
        """The intercepts and the coefficients, by group. It needs pandas.

        Returns
        -------
        pandas.DataFrame
            A row for each group; or for each group and each of several classes or targets.
        """
        import pandas as pd

        coef, intercept = self._coefficients()
        names = self._coefficient_names(coef.shape[-1])
        index = pd.Index(self.groups_, name=self._column or "group", tupleize_cols=False)
        if coef.ndim == 3:
            labelled = len(getattr(self, "classes_", [])) == coef.shape[1]
            outputs = pd.Index(self.classes_, name="class") if labelled else pd.RangeIndex(coef.shape[1], name="target")
            index = pd.MultiIndex.from_product([index, outputs])
        values = np.column_stack([intercept.ravel(), coef.reshape(len(index), -1)])
        return pd.DataFrame(values, index, ["intercept", *names])
