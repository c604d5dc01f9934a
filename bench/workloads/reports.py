"""An actuary's whole report, from a frame of policies to a table of coefficients with robust errors."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from bench.workloads.data import Data
from bench.workloads.entrants import Job
from bench.workloads.real import motor_policies
from bench.workloads.terms import Measure, Workload

POLICIES = 163_212
NUMBERS = ["ageph", "bm", "power", "agec"]
FACTORS = ["coverage", "sex", "fuel", "use", "fleet"]


class Report(NamedTuple):
    """A Poisson model of the claims with exposure. Its errors are clustered by postcode, or else HC1."""

    factors: list[str]
    clustered: bool


def _by_fastml(report: Report, policies: Data) -> Job:
    fastml = import_module("fastml")
    errors = {"cov_type": "cluster", "groups": "postcode"} if report.clustered else {"cov_type": "HC1"}

    def job() -> Any:
        levels = fastml.OneHotEncoder(drop="first")
        encoder = fastml.ColumnTransformer([("numbers", "passthrough", NUMBERS), ("levels", levels, report.factors)])
        model = fastml.Pipeline([("encode", encoder), ("glm", fastml.PoissonRegressor(alpha=0))])
        model.fit(policies.X, "nclaims", glm__offset="log_exposure")
        return model.summary(X=policies.X, y="nclaims", offset="log_exposure", **errors).to_frame()["coefficient"]

    return job


def _by_glum(report: Report, policies: Data) -> Job:
    glum = import_module("glum")
    table = policies.X

    def job() -> Any:
        X = table[NUMBERS + report.factors].astype(dict.fromkeys(report.factors, "category"))
        data = {"X": X, "y": table["nclaims"], "offset": table["log_exposure"]}
        model = glum.GeneralizedLinearRegressor(family="poisson", alpha=0, drop_first=True).fit(**data)
        clusters = table["postcode"].factorize()[0] if report.clustered else None
        return model.coef_table(**data, robust=True, clusters=clusters)["coef"]

    return job


def _by_statsmodels(report: Report, policies: Data) -> Job:
    pd, sm = import_module("pandas"), import_module("statsmodels.api")
    table = policies.X

    def job() -> Any:
        X = pd.get_dummies(table[NUMBERS + report.factors], columns=report.factors, drop_first=True, dtype=float)
        model = sm.GLM(table["nclaims"], sm.add_constant(X), sm.families.Poisson(), offset=table["log_exposure"])
        return model.fit(cov_type="cluster", cov_kwds={"groups": table["postcode"]}).summary2().tables[1]["Coef."]

    return job


def _with_serial_blas(script: Callable[[Report, Data], Job], report: Report, policies: Data) -> Job:
    """BLAS's idle threads can slow a peer's own. So each enters both ways, and the faster counts."""
    job = script(report, policies)
    pools = ThreadpoolController()

    def limited() -> Any:
        with pools.limit(limits=1, user_api="blas"):
            return job()

    return limited


def _workload(about: str, report: Report, **peers: Callable[[Report, Data], Job]) -> Workload:
    entrants = {name: partial(script, report) for name, script in ({"fastml": _by_fastml} | peers).items()}
    entrants |= {f"{name}-serial-blas": partial(_with_serial_blas, script, report) for name, script in peers.items()}
    return Workload(about, POLICIES, motor_policies, dict(entrants), AGE_EFFECT, fewest=POLICIES // 10)


def _age_effect(coefficients: Any, policies: Data) -> float:
    """All maximise one likelihood, so the coefficient itself serves to show that they agree."""
    return float(np.log(abs(coefficients["ageph"])))


AGE_EFFECT = Measure(_age_effect, 1e-3)
REPORTS = {
    "report-clustered": _workload(
        "Claim frequency with clustered errors, 163,212 policies",
        Report(FACTORS, clustered=True),
        glum=_by_glum,
        statsmodels=_by_statsmodels,
    ),
    # statsmodels takes only dense columns, which here would fill 800 MB.
    "report-postcodes": _workload(
        "Claim frequency with 583 postcode levels and robust errors",
        Report([*FACTORS, "postcode"], clustered=False),
        glum=_by_glum,
    ),
}
