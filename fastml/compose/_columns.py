"""Transformers side by side, compiled to one column map where each of them is one."""

from collections import UserList
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn import compose
from sklearn.base import clone
from sklearn.compose import make_column_transformer as with_names
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.validation import check_is_fitted

from fastml._base.derived import DerivedTransformer
from fastml._base.estimator import fitting
from fastml._base.input.columns import features_of
from fastml._base.input.frames import column_names, is_instance, is_pandas
from fastml._base.input.lazy import refuse_dask
from fastml._base.input.sparsity import check_sparse_indices
from fastml._base.maps.column_map import ColumnMap, Lookup, side_by_side
from fastml._base.maps.passes import Inputs, apply_map, read_inputs, write_output
from fastml._base.maps.steps import MapStep, chained, fit_in_turn, map_steps, planned
from fastml._base.maps.table import Table, is_table, select_columns
from fastml._typing import Array, Data

Chains = dict[str, list[MapStep]]


def is_drop(step: Any) -> bool:
    return isinstance(step, str) and step == "drop"


def with_plain_lists(entry: tuple[Any, ...]) -> tuple[Any, ...]:
    """scikit-learn 1.6 keeps the remainder's columns in a private class of list, which warns when it is read."""
    return tuple(part.data if isinstance(part, UserList) else part for part in entry)


def positions_of(columns: Any, places: dict[Any, int], d: int) -> Array:
    """The positions of a selection that scikit-learn has accepted. A single column has no dimension."""
    if isinstance(columns, slice):
        if isinstance(columns.start, str) or isinstance(columns.stop, str):
            columns = slice(places.get(columns.start), places.get(columns.stop, d) + 1)
        return np.asarray(np.arange(d)[columns])
    chosen = np.asarray([] if columns is None else columns)
    if chosen.dtype.kind in "OUT":
        chosen = np.reshape([places.get(name, name) for name in chosen.ravel().tolist()], chosen.shape)
    return np.asarray(np.arange(d)[chosen if chosen.size else chosen.astype(int)])


class ColumnTransformer(DerivedTransformer, compose.ColumnTransformer):
    """Transform groups of columns, each in its own way, and put the results side by side.

    If every transformer is one of fastml's imputers, scalers or encoders, a pipeline of them, "passthrough" or "drop",
    one pass writes the whole output. Any other transformer works too, and then each runs by itself.

    Parameters
    ----------
    transformers : list of (str, transformer, columns)
        The columns are names, positions, a slice, a mask, or a function of X that gives one of those.
    remainder : {"drop", "passthrough"} or transformer, default="drop"
        For the columns that no transformer takes.
    sparse_threshold : float, default=0.3
        If a transformer gives a sparse matrix, so does the whole when less than this share of it is stored.
    n_jobs : int, optional
        For transformers that run by themselves. The single pass uses fastml's threads.
    transformer_weights : dict, optional
        A factor for the output of each named transformer.
    verbose : bool, default=False
    verbose_feature_names_out : bool, str or callable, default=True
        How an output column's name shows its transformer.

    Attributes
    ----------
    transformers_ : list of (str, transformer, columns)
        Fitted, with the remainder last.
    named_transformers_ : Bunch
    sparse_output_ : bool
    output_indices_ : dict of slice
        The output columns of each transformer.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame. Columns are then found by name, in any order.

    Examples
    --------
    >>> import numpy as np
    >>> from fastml.compose import ColumnTransformer
    >>> from fastml.preprocessing import OneHotEncoder, StandardScaler
    >>> both = ColumnTransformer([("size", StandardScaler(), [0]), ("kind", OneHotEncoder(), [1])])
    >>> both.fit_transform(np.array([[10, 7], [30, 9]]))
    array([[-1.,  1.,  0.],
           [ 1.,  0.,  1.]])
    """

    _positions: dict[str, Array]  # of each transformer's columns
    _sparse_columns = False  # whether the fit had any of pandas', which the single pass would make dense
    transformers: Any
    remainder: Any
    transformers_: list[tuple[str, Any, Any]]

    @fitting
    def fit(self, X: Data, y: Data = None, **params: Any) -> Self:
        """Fit each transformer to its columns.

        Parameters
        ----------
        X : {array-like, data frame, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,), optional
        **params : dict
            Metadata to route to the transformers.

        Returns
        -------
        self
        """
        if self._fit_map(X, params) is None:
            self._fit_each(X, y, params)
        return self

    @fitting
    def fit_transform(self, X: Data, y: Data = None, **params: Any) -> Data:
        """Fit each transformer to its columns, and transform them.

        Parameters
        ----------
        X : {array-like, data frame, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,), optional
        **params : dict
            Metadata to route to the transformers.

        Returns
        -------
        {ndarray, sparse matrix} of shape (n_samples, n_features_out)
        """
        ready = self._fit_map(X, params)
        return self._fit_each(X, y, params) if ready is None else write_output(*ready)

    def transform(self, X: Data, **params: Any) -> Data:
        """Transform each group of columns.

        Parameters
        ----------
        X : {array-like, data frame, sparse matrix} of shape (n_samples, n_features)
        **params : dict
            Metadata to route to the transformers.

        Returns
        -------
        {ndarray, sparse matrix} of shape (n_samples, n_features_out)
        """
        if "transformers_" not in vars(self):
            check_is_fitted(self)
        X = features_of(self, X)
        table = self._known_table(X) if is_table(X) else None
        plan = None if params else self._plan()
        if table is not None and plan is not None and (out := apply_map(plan, table)) is not None:
            return out
        refuse_dask(X)
        return super().transform(check_sparse_indices(X), **params)

    def __getstate__(self) -> dict[str, Any]:
        """A fitted "passthrough" is scikit-learn's FunctionTransformer, whose stored form is tied to one release."""
        state = super().__getstate__()
        state |= {name: with_plain_lists(value) for name, value in state.items() if type(value) is tuple}
        if "transformers_" in state:
            state["transformers_"] = [
                (name, vars(step) if type(step) is FunctionTransformer and step.func is None else step, columns)
                for name, step, columns in map(with_plain_lists, self.transformers_)
            ]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for place, (name, step, columns) in enumerate(vars(self).get("transformers_", ())):
            if isinstance(step, dict):
                passthrough = FunctionTransformer()
                vars(passthrough).update(step)
                self.transformers_[place] = name, passthrough, columns

    def _fit_each(self, X: Data, y: Data, params: dict[str, Any]) -> Data:
        refuse_dask(X)
        out = super().fit_transform(check_sparse_indices(X), y, **params)
        self._find_positions()
        return out

    def _fit_map(self, X: Data, params: dict[str, Any]) -> tuple[ColumnMap, Table, Inputs] | None:
        """Fit, and give all that the one pass needs; or None if the transformers must run by themselves."""
        self._sparse_columns = is_pandas(X) and any(is_instance(dtype, "pandas", "SparseDtype") for dtype in X.dtypes)
        try:
            steps = {name: step for name, step, _ in self.transformers} | {"remainder": self.remainder}
        except (TypeError, ValueError):  # scikit-learn says what is wrong with them
            return None
        if params or not is_table(X) or self.verbose or not self._may_compile():
            return None
        if any(step is None or (not is_drop(step) and map_steps(step) is None) for step in steps.values()):
            return None
        self._select_columns(X)
        if any(positions.ndim == 0 for positions in self._positions.values()):
            return None
        table = Table(X)
        self.transformers_ = [
            (name, _fitted(steps[name], table, self._positions[name]), columns)
            for name, _, columns in self.transformers_
        ]
        parts = self._parts(self._chains())
        if parts is None:
            return None
        plan = side_by_side(list(parts.values()))
        inputs = read_inputs(plan, table)
        if inputs is None:
            return None
        self._lay_out({name: part for name, (part, _) in parts.items()}, table.n, inputs)
        return replace(plan, sparse=self.sparse_output_), table, inputs

    def _select_columns(self, X: Data) -> None:
        """Have scikit-learn check the parameters and choose the columns, by a fit that drops them all."""
        transformers, remainder = self.transformers, self.remainder
        self.transformers = [(name, "drop", columns) for name, _, columns in transformers]
        self.remainder = "drop"
        try:
            super().fit_transform(X)
        finally:
            self.transformers, self.remainder = transformers, remainder
        self._find_positions()

    def _find_positions(self) -> None:
        d = self.n_features_in_
        places = {name: position for position, name in enumerate(getattr(self, "feature_names_in_", ()))}
        chosen = {name: columns for name, _, columns in self.transformers_ if name != "remainder"}
        self._positions = {name: positions_of(columns, places, d) for name, columns in chosen.items()}
        left = np.ones(d, bool)
        for positions in self._positions.values():
            left[positions] = False
        self._positions["remainder"] = np.flatnonzero(left)

    def _lay_out(self, parts: dict[str, ColumnMap], n: int, inputs: Inputs) -> None:
        """As in scikit-learn, all of a dense part counts as stored."""
        self.output_indices_ = dict.fromkeys(self._positions, slice(0, 0))
        codes = iter(inputs.codes)
        width = stored = 0
        for name, part in parts.items():
            self.output_indices_[name] = slice(width, width + part.width)
            width += part.width
            entries = [_count_entries(lookup, next(codes)) for lookup in part.lookups]
            stored += sum(entries) if part.sparse else n * part.width
        any_sparse = any(part.sparse for part in parts.values())
        self.sparse_output_ = bool(any_sparse and width and stored / (n * width) < self.sparse_threshold)

    def _may_compile(self) -> bool:
        return not (self.transformer_weights or self._sparse_columns) and self._output_container() == "default"

    def _chains(self) -> Chains | None:
        """The steps of each fitted transformer that has output; None if any is not a column map."""
        chains = {}
        for name, step, _ in self.transformers_:
            positions = self._positions.get(name)
            if positions is None or positions.ndim == 0:
                return None
            if len(positions) and not is_drop(step):
                if (steps := map_steps(step)) is None:
                    return None
                chains[name] = steps
        return chains

    def _parts(self, chains: Chains | None) -> dict[str, tuple[ColumnMap, Array]] | None:
        parts = {}
        for name, steps in (chains or {}).items():
            positions = self._positions[name]
            if (part := chained(steps, len(positions))) is None:
                return None
            parts[name] = part, positions
        return parts or None

    def _plan(self) -> ColumnMap | None:
        chains = self._chains() if self._may_compile() else None
        if not chains:
            return None

        def build() -> ColumnMap | None:
            parts = self._parts(chains)
            return None if parts is None else side_by_side(list(parts.values()), sparse=self.sparse_output_)

        try:
            steps = [(name, [(step, step._settings()) for step in chain]) for name, chain in chains.items()]
        except AttributeError:  # a step that is not fitted, and will say so
            return None
        return planned(self, (self.sparse_output_, steps, [self._positions[name].tobytes() for name in chains]), build)

    def _known_table(self, X: Data) -> Table | None:
        """X with its columns where the fit had them; None if scikit-learn must judge it."""
        fitted = getattr(self, "feature_names_in_", None)
        if fitted is None:
            return Table(X) if X.shape[1] == self.n_features_in_ else None
        names = column_names(X)
        if names is None:
            return None
        if names == fitted.tolist():
            return Table(X)
        places = {name: position for position, name in enumerate(names)}
        used = [self._positions.get(name, ()) for name, step, _ in self.transformers_ if not is_drop(step)]
        needed = dict.fromkeys(fitted[position] for positions in used for position in np.ravel(positions))
        if missing := [name for name in needed if name not in places]:
            raise ValueError(
                f"These columns are missing: {missing}. Add them to X under the names that they had in the fit, "
                "or fit again without them."
            )
        return Table(X, np.array([places.get(name, 0) for name in fitted])) if len(places) == len(names) else None


def _count_entries(lookup: Lookup, codes: Array) -> int:
    """How many rows get a value that is not zero."""
    stored = lookup.values != 0
    return len(codes) if stored[: codes.max() + 1].all() else int(np.count_nonzero(stored.take(codes)))


def _fitted(step: Any, table: Table, positions: Array) -> Any:
    """A copy of the step that is fitted to these columns."""
    if is_drop(step) or not len(positions):
        return step
    X = select_columns(table.X, positions)
    if isinstance(step, str):
        return FunctionTransformer(accept_sparse=True, check_inverse=False, feature_names_out="one-to-one").fit(X)
    step = clone(step)
    steps = map_steps(step)
    if not steps:
        return step.fit(X)
    fit_in_turn(steps, X, table.part(positions))
    return step


def make_column_transformer(
    *transformers: tuple[Any, Any],
    remainder: Any = "drop",
    sparse_threshold: float = 0.3,
    n_jobs: int | None = None,
    verbose: bool = False,
    verbose_feature_names_out: Any = True,
) -> ColumnTransformer:
    """A ``ColumnTransformer`` whose transformers are named after their classes.

    Parameters
    ----------
    *transformers : (transformer, columns)
    remainder, sparse_threshold, n_jobs, verbose, verbose_feature_names_out
        As for :class:`ColumnTransformer`.

    Returns
    -------
    ColumnTransformer

    Examples
    --------
    >>> from fastml.compose import make_column_transformer
    >>> from fastml.preprocessing import StandardScaler
    >>> make_column_transformer((StandardScaler(), ["age"])).transformers
    [('standardscaler', StandardScaler(), ['age'])]
    """
    return ColumnTransformer(
        with_names(*transformers).transformers,
        remainder=remainder,
        sparse_threshold=sparse_threshold,
        n_jobs=n_jobs,
        verbose=verbose,
        verbose_feature_names_out=verbose_feature_names_out,
    )
