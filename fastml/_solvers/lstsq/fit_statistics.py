"""What an ordinary least-squares fit keeps for its singular values and its summary, at no cost to the fit."""

from typing import Any

import numpy as np
from scipy.linalg import block_diag

from fastml._base.factorisations import eigvalsh, qr, svdvals
from fastml._base.stats.inference import gaussian_evidence, intercept_first, spread_from_root
from fastml._solvers.glm.likelihood import DEPENDENT
from fastml._solvers.lstsq.least_squares import Solution
from fastml._solvers.lstsq.normal_equations import Design, residual_squares


def findings_of(design: Design, solution: Solution, *, bounded: bool) -> dict[str, Any]:
    """X's singular values wait under "factor", or under "gram" in the Gram matrix of its rows."""
    (n, d), factor = design.X.shape, solution.factor
    if solution.rank is None:
        return {
            "refusal": f"an iterative route keeps no factor. Use solver='auto', on dense X if it has {d:,} columns."
        }
    n = n if factor is None else design.center.n
    findings: dict[str, Any] = {"rank": solution.rank, "count": min(n, d)}
    findings |= {"gram": solution.gram} if factor is None else {"factor": factor}
    if bounded:
        return findings | {"refusal": "the usual tests do not hold for coefficients kept positive."}
    if factor is None or solution.rank < d or n <= d:
        return findings | DEPENDENT
    (_, weight, mean, intercept, _), targets = design.center, []
    for target, coefficients in enumerate(design.with_intercepts(solution.coefficients)):
        squares = residual_squares(design, factor, target, solution.coefficients[target])
        evidence = gaussian_evidence(squares, weight, d + intercept)
        targets.append(evidence | {"coefficients": np.roll(coefficients, 1)[int(not intercept) :]})
    return findings | {"targets": targets, "mean": mean[:d], "ones": [np.sqrt(weight)] * intercept}


def settle(findings: dict[str, Any]) -> dict[str, Any]:
    """Replace the matrix by the few numbers that are wanted of it."""
    if "rank" not in findings:
        return findings
    settled: dict[str, Any] = {key: findings[key] for key in ("refusal", "targets") if key in findings}
    rank, root = findings["rank"], findings["factor"].root() if "factor" in findings else None
    values = np.sqrt(eigvalsh(findings["gram"])[::-1][:rank].clip(0)) if root is None else svdvals(root)
    if "targets" in findings:
        R = block_diag(qr(root, mode="r")[0], *findings["ones"])
        settled |= spread_from_root(R, intercept_first(findings["mean"], bool(findings["ones"])))
    return settled | {"singular": np.pad(values, (0, findings["count"] - rank))}
