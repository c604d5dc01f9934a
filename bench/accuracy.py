"""Correct digits on the certified regressions of NIST: ``python -m bench.accuracy FOLDER``, for its .dat files."""

import re
import sys
import warnings
from pathlib import Path

import numpy as np
import statsmodels.api as sm
from sklearn import linear_model

import fastml

NAMES = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley", *(f"Wampler{number}" for number in range(1, 6))]


def main(folder: Path) -> None:
    print("| Data | fastml | scikit-learn | statsmodels | NumPy's lstsq |\n" + "|---" * 5 + "|")
    for name in NAMES:
        path = folder / f"{name}.dat"
        certified = {int(at): float(value) for at, value in re.findall(r"^\s*B(\d+)\s+(\S+)", path.read_text(), re.M)}
        table, intercept = np.loadtxt(path, skiprows=60), 0 in certified
        X, y = table[:, 1:] if table.shape[1] > 2 else table[:, 1:] ** np.arange(1, max(certified) + 1), table[:, 0]
        models = [library.LinearRegression(fit_intercept=intercept).fit(X, y) for library in (fastml, linear_model)]
        found = [np.append(model.intercept_, model.coef_)[-len(certified) :] for model in models]
        ones = sm.add_constant(X) if intercept else X
        found += [sm.OLS(y, ones).fit().params, np.linalg.lstsq(ones, y)[0]]
        errors = abs(np.array(found) / list(certified.values()) - 1).max(axis=1)
        print(f"| {name} |", " | ".join(f"{-np.log10(error) + 0:.1f}" for error in errors.clip(1e-15, 1)), "|")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(Path(sys.argv[1]))
