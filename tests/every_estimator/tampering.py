"""Spoil each attribute of each fitted estimator, and use the model. An exception is fine; a crash is not."""

import contextlib
import copy
import re
import sys
import warnings
from functools import partial

import numpy as np
from scipy import sparse

from fastml.optimize import cost_function, parameters
from tests.every_estimator.catalogue import METHODS, NAMES, data, fit

DENSE_ONLY = {
    *["CollaborativeFilter", "KMedians", "NonlinearRegression", "StandardScaler", "MinMaxScaler", "OneHotEncoder"],
    *["ImplicitFilter", "MixedNB", "OrdinalEncoder", "ColumnTransformer", "Pipeline"],
    *["HistGradientBoostingClassifier", "HistGradientBoostingRegressor"],
}


def out_of_range(matrix, form="csr"):
    matrix = sparse.csr_array(matrix).asformat(form, copy=True)
    (matrix.row if form == "coo" else matrix.indices)[:] = 2**30
    return matrix


def spoiled(value):
    if isinstance(value, list | tuple) and len(value):
        yield from (value[:-1], value * 2, *(type(value)([one, *value[1:]]) for one in spoiled(value[0])))
    elif sparse.issparse(value):
        yield from (value[:1], value[:, :1], out_of_range(value))
    elif isinstance(value, np.ndarray) and value.ndim and value.size and value.dtype.kind in "fiu":
        yield from (value[:0], value[:1], value[..., :1].copy(), np.concatenate([value] * 9), value.T.copy())
        yield from (value + 2**30, -value - 2**20) if value.dtype.kind == "i" else (value * np.nan,)
        yield from [out_of_range(value)] if value.ndim == 2 else []
    elif isinstance(value, bool):
        yield not value
    elif isinstance(value, int | np.integer):
        yield from (-1, 0, value + 60)


def uses(model, X, y):
    yield from (lambda method=method: getattr(model, method)(X) for method in METHODS if hasattr(model, method))
    yield lambda: model.predict(X[:1])
    yield lambda: copy.copy(model).partial_fit(X, y)
    yield lambda: copy.copy(model).set_params(warm_start=True).fit(X, y)
    yield lambda: model.sample(3)
    yield lambda: model.inverse_transform(X[:, :2])
    yield lambda: model.score(X, y)
    yield lambda: cost_function(model, X, y)(parameters(model))
    yield lambda: model.recommend(X[:9, 0])
    yield lambda: (model.recommend(X[0, 0]), model.add_user(99, X[:3, 1], y[:3]), model.similar_items(X[0, 1]))


def attempt(calls):
    for call in calls:
        with contextlib.suppress(Exception):
            call()


def tampered(model, attribute):
    names = re.findall(r"'(.+?)'", model._rules[attribute].wanted) if attribute in model._rules else []
    for value in [*spoiled(getattr(model, attribute)), *names]:
        with contextlib.suppress(ValueError):
            setattr(changed := copy.copy(model), attribute, value)
            yield changed


def spoil_attributes(name):
    X, y = data(name, 0, 45)
    for rows in [X] if name in DENSE_ONLY else [X, sparse.csr_array(X)]:
        model = fit(name, rows, y)
        for attribute in (key for key in vars(model) if not key.startswith("_")):
            print(name, attribute, flush=True)
            for changed in tampered(model, attribute):
                attempt(uses(changed, rows, y))


def spoil_input(name):
    X, y = data(name, 0, 45)
    model = fit(name, X, y)
    for bad in (out_of_range(X, form) for form in ("csr", "csc", "coo", "bsr")):
        print(name, bad.format, flush=True)
        attempt([*uses(model, bad, y), *(partial(fit, name, *pair) for pair in [(bad, y), (bad, None), (X, bad)])])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name in sys.argv[1:] or NAMES:
        spoil_attributes(name)
        spoil_input(name)
    print("survived")
