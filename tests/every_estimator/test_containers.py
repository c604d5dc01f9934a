"""Each container gives the answers that a C-ordered array gives."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from fastml._base.input import casting
from tests.every_estimator.catalogue import NAMES, answers, data, fit


def columns_of(X):
    """Every other one holds integers."""
    return {f"x{at}": column.copy() if at % 2 else column.astype(np.int16) for at, column in enumerate(X.T)}


def containers(X):
    frame = pd.DataFrame(columns_of(X), copy=False)
    table = pa.table(columns_of(X))
    yield frame
    yield frame.convert_dtypes()
    yield table.to_pandas(types_mapper=pd.ArrowDtype)
    yield pl.concat([pl.DataFrame(columns_of(part)) for part in (X[:7], X[7:])], rechunk=False)
    yield pa.concat_tables([table[:50], table[50:]])
    yield np.asfortranarray(X)


@pytest.fixture(autouse=True)
def as_if_large(monkeypatch):
    monkeypatch.setattr(casting, "SMALL", 0)


@pytest.mark.parametrize("name", NAMES)
def test_frames(name):
    X, y = data(name, 0)
    X[:, ::2] = np.round(X[:, ::2])
    expected = answers(fit(name, X, y), X)
    for form in containers(X):
        assert_allclose(answers(fit(name, form, y), form), expected, rtol=1e-9, atol=1e-9, err_msg=str(type(form)))


@pytest.mark.parametrize("name", NAMES)
def test_integers(name):
    X, y = data(name, 0)
    X = np.round(X)
    whole = X.astype(np.int32)
    assert_allclose(answers(fit(name, whole, y), whole), answers(fit(name, X, y), X), rtol=1e-9, atol=1e-9)
