"""Whole jobs, from a data frame of numbers, gaps and strings to the answer."""

from collections.abc import Callable, Iterable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from bench.workloads import data, real
from bench.workloads.data import Data
from bench.workloads.entrants import Entrant, Job, same_call
from bench.workloads.terms import Measure, Workload

SERVED_ROWS = 300


def encoder(library: Any, numbers: Iterable[str] = data.NUMBER_COLUMNS, strings: Iterable[str] = data.LEVELS) -> Any:
    """The numbers are imputed and scaled, and the strings are encoded. The default columns are ``data.customers``'s."""
    scale = library.pipeline.make_pipeline(library.impute.SimpleImputer(), library.preprocessing.StandardScaler())
    one_hot = library.preprocessing.OneHotEncoder(handle_unknown="ignore")
    return library.compose.make_column_transformer((scale, list(numbers)), (one_hot, list(strings)))


def classifier(library: Any, X: Any) -> Any:
    numbers = X.select_dtypes("number").columns
    encode = encoder(library, numbers, X.columns.drop(numbers))
    return library.pipeline.make_pipeline(encode, library.linear_model.LogisticRegression(max_iter=1000))


def _classify(library: Any, table: Data) -> Job:
    model = classifier(library, table.X)
    return lambda: model.fit(table.X, table.y).predict_proba(table.X_test)[:, 1]


def _serve(library: Any, table: Data) -> Job:
    model = classifier(library, table.X).fit(table.X, table.y)
    rows = [table.X_test.iloc[i : i + 1].copy() for i in range(SERVED_ROWS)]
    return lambda: np.concatenate([model.predict_proba(row) for row in rows])[:, 1]


def _rates(library: Any, table: Data) -> Job:
    rates = library.linear_model.PoissonRegressor(alpha=1e-4, solver="newton-cholesky")
    model = library.pipeline.make_pipeline(encoder(library), rates)
    return lambda: model.fit(table.X, table.y).predict(table.X_test)


def _expand(library: Any, table: Data) -> Job:
    return partial(library.preprocessing.PolynomialFeatures(3).fit_transform, table.X)


def _entrant(name: str, script: Callable[[Any, Data], Job], table: Data) -> Job:
    return script(import_module(name), table)


def _each(script: Callable[[Any, Data], Job]) -> dict[str, Entrant]:
    return {name: partial(_entrant, name, script) for name in ("fastml", "sklearn")}


def _number_frame(n: int) -> Data:
    X, y = data.regression(n, 50)[:2]
    return Data(import_module("pandas").DataFrame(X).add_prefix("x"), y)


BRIER = Measure(lambda chances, table: np.mean((chances - table.y_test[: len(chances)]) ** 2), 1e-3)
RESIDUALS = Measure(lambda model, table: np.log(np.mean((model.predict(table.X) - table.y) ** 2)), 1e-9)
PRODUCTS = Measure(lambda products, _: np.log(abs(products[::100]).sum()), 1e-9)

# fmt: off
TABLES = {
    "frame-linreg": Workload("Least squares on a frame, 1,000,000 x 50", 10**6, _number_frame,
                             same_call("linear_model.LinearRegression"), RESIDUALS),
    "table-logistic": Workload("Impute, scale, one-hot and logistic, 300,000 rows", 300_000, data.customers,
                               _each(_classify), BRIER),
    "table-poisson": Workload("Impute, scale, one-hot and Poisson, 150,000 rows", 150_000, data.customers,
                              _each(_rates), BRIER),
    "table-serve": Workload(f"{SERVED_ROWS} one-row frames through a pipeline", 30_000, data.customers,
                            _each(_serve), BRIER),
    "table-census": Workload("Impute, scale, one-hot, logistic and predict: the census, 32,561 rows", real.ADULTS,
                             real.census, _each(_classify), BRIER),
    "serve-census": Workload(f"{SERVED_ROWS} one-row frames through the census's pipeline", real.ADULTS, real.census,
                             _each(_serve), BRIER),
    "table-cubic": Workload("Cubic terms of 200,000 x 10", 200_000, lambda n: data.regression(n, 10),
                            _each(_expand), PRODUCTS),
}
# fmt: on
