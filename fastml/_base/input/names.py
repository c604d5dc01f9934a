"""The number and the names of the columns that an estimator was fitted on."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import validate_data

from fastml._base.input.frames import column_names
from fastml._typing import Data

MOST_LISTED = 5  # names in an error


def record_names(estimator: Any, X: Data) -> None:
    """Only what is unusual, such as names that repeat or are not all strings, needs scikit-learn's slower judgement."""
    names = column_names(X)
    if names is None:
        is_usual = (type(X) is np.ndarray or sparse.issparse(X)) and X.ndim == 2
    else:
        is_usual = set(map(type, names)) == {str} and len(set(names)) == len(names)
    if is_usual:
        vars(estimator).pop("feature_names_in_", None)
        estimator.n_features_in_ = X.shape[1]
    else:
        validate_data(estimator, X, skip_check_array=True)
    if names and all(isinstance(name, str) for name in names):
        estimator.feature_names_in_ = np.array(names, object)


def has_fitted_columns(estimator: Any, X: Data) -> bool:
    """Whether X is a frame with the names of the fit, in their order. It takes microseconds."""
    fitted = vars(estimator).get("feature_names_in_")
    return fitted is not None and column_names(X) == fitted.tolist()


def check_names(estimator: Any, X: Data) -> None:
    """For a fitted estimator. The errors start with scikit-learn's words, which programs and its checks look for."""
    if has_fitted_columns(estimator, X):
        return
    names = column_names(X)
    fitted = list(getattr(estimator, "feature_names_in_", []))
    if not (names and fitted and all(isinstance(name, str) for name in names)):
        validate_data(estimator, X, reset=False, skip_check_array=True)
        return
    unseen, missing = sorted(set(names) - set(fitted)), sorted(set(fitted) - set(names))
    message = "The feature names should match those that were passed during fit.\n"
    message += _listed("Feature names unseen at fit time", unseen)
    message += _listed("Feature names seen at fit time, yet now missing", missing)
    if not (unseen or missing):
        message += "Feature names must be in the same order as they were in fit.\n"
        for at, (name, wanted) in enumerate(zip(names, fitted, strict=False)):
            if name != wanted:
                message += f"Column {at} is {name!r}, but was {wanted!r}.\n"
                break
    remedy = "Add or rename the missing columns, and select" if missing else "Select"
    raise ValueError(f"{message}{remedy} the columns in model.feature_names_in_, in that order.")


def _listed(heading: str, names: list[str]) -> str:
    shown = names[:MOST_LISTED] + ["..."] * (len(names) > MOST_LISTED)
    return f"{heading}:\n" + "".join(f"- {name}\n" for name in shown) if names else ""
