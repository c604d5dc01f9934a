"""Many small models: one for each group of rows, or for each resample. scikit-learn's are fitted in a loop."""

from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from sklearn import linear_model

from bench.workloads import data
from bench.workloads.data import Data
from bench.workloads.entrants import Entrant, Job
from bench.workloads.terms import Measure, Workload

RESAMPLES = 1000
FEWEST_RESAMPLES = 20  # on a smaller table they shrink with the rows, to keep a trial quick
FULL_ROWS = 5000


def _grouped(name: str, method: str, table: Data) -> Job:
    fastml = import_module("fastml")
    model = fastml.GroupedEstimator(getattr(fastml, name)(), by="shop")
    return lambda: getattr(model.fit(table.X, table.y), method)(table.X)


def _answer(name: str, method: str, X: Any, y: Any) -> Any:
    return getattr(getattr(linear_model, name)().fit(X, y), method)(X)


def _looped(name: str, method: str, n_jobs: int | None, table: Data) -> Job:
    def job() -> Any:
        X = table.X.drop(columns="shop").to_numpy()
        parts = list(table.X.groupby("shop").indices.values())
        answers = Parallel(n_jobs)(delayed(_answer)(name, method, X[rows], table.y[rows]) for rows in parts)
        return np.concatenate(answers)[np.concatenate(parts).argsort()]

    return job


def _by_shop(name: str, method: str) -> dict[str, Entrant]:
    return {
        "fastml": partial(_grouped, name, method),
        "sklearn-n_jobs": partial(_looped, name, method, -1),
        "sklearn": partial(_looped, name, method, None),
    }


def _by_polars(table: Data) -> Job:
    polars = import_module("polars")
    regress = import_module("polars_ols").compute_least_squares
    settings = import_module("polars_ols").OLSKwargs(solve_method="chol")
    frame = polars.from_pandas(table.X.assign(y=table.y))
    fitted = regress("y", *table.X.columns.drop("shop"), add_intercept=True, ols_kwargs=settings).over("shop")
    return lambda: frame.select(fitted).to_numpy().ravel()


def _resamples(table: Data) -> int:
    return max(int(RESAMPLES * (len(table.y) / FULL_ROWS) ** 2), FEWEST_RESAMPLES)


def _bootstrap(table: Data) -> Job:
    fastml = import_module("fastml")
    settings = {"n_resamples": _resamples(table), "random_state": 0}
    return lambda: fastml.model_selection.bootstrap(fastml.LogisticRegression(), table.X, table.y, **settings).coef


def _refits(table: Data) -> Job:
    def job() -> Any:
        draws = np.random.default_rng(0).integers(len(table.y), size=(_resamples(table), len(table.y)))
        return np.vstack([linear_model.LogisticRegression().fit(table.X[rows], table.y[rows]).coef_ for rows in draws])

    return job


RESIDUALS = Measure(lambda fitted, table: np.log(np.mean((fitted - table.y) ** 2)), 1e-9)
LOG_LOSS = Measure(lambda chances, table: -np.log(chances[np.arange(len(table.y)), table.y]).mean(), 1e-4)
SPREAD = Measure(lambda coef, _: np.log(coef.std(axis=0).mean()), 0.2)  # the two draw different resamples

# fmt: off
MANY = {
    "groups-linreg": Workload("10,000 regressions of 100 x 5", 10**6, partial(data.shops, d=5, rows=100, kind="real"),
                              _by_shop("LinearRegression", "predict") | {"polars-ols": _by_polars}, RESIDUALS),
    "groups-logistic": Workload("2,000 logistic regressions of 200 x 8", 400_000,
                                partial(data.shops, d=8, rows=200, kind="binary"),
                                _by_shop("LogisticRegression", "predict_proba"), LOG_LOSS),
    "groups-tiny": Workload("1,000,000 regressions of 10 x 3", 10**7, partial(data.shops, d=3, rows=10, kind="real"),
                            {"fastml": partial(_grouped, "LinearRegression", "predict")}),
    "bootstrap-logistic": Workload("1,000 resamples of a logistic regression, 5,000 x 20", FULL_ROWS,
                                   lambda n: data.outcomes(n, 20, "binary"),
                                   {"fastml": _bootstrap, "sklearn": _refits}, SPREAD),
}
# fmt: on
