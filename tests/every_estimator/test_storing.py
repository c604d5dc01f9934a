import io
import pickle

import joblib
import numpy as np
import pytest
import skops.io
from numpy.testing import assert_array_equal
from sklearn.base import BaseEstimator

from tests.every_estimator.catalogue import NAMES, answers, data, fit


def by_joblib(model):
    joblib.dump(model, file := io.BytesIO())
    return joblib.load(io.BytesIO(file.getvalue()))


def by_skops(model):
    stored = skops.io.dumps(model)
    types = skops.io.get_untrusted_types(data=stored)
    parts = [part for part in (model, *model.get_params().values()) if isinstance(part, BaseEstimator)]
    public = {f"{type(part).__module__}.{type(part).__name__}" for part in parts}
    assert {name for name in types if name.startswith("fastml")} == public
    return skops.io.loads(stored, trusted=types)


@pytest.mark.parametrize("name", NAMES)
def test_a_round_trip_keeps_every_answer(name):
    X, y = data(name, 0)
    model = fit(name, X, y)
    for copy in (pickle.loads(pickle.dumps(model)), by_joblib(model), by_skops(model)):
        assert_array_equal(answers(copy, X), answers(model, X))


@pytest.mark.parametrize("name", sorted(set(NAMES) - {"PolynomialFeatures"}))  # it stores no array
def test_a_model_unpickled_from_odd_addresses_is_realigned(name):
    X, y = data(name, 0)
    model, sent, kept = fit(name, X, y), [], []
    stored = pickle.dumps(model, 5, buffer_callback=sent.append)
    copy = pickle.loads(stored, buffers=[memoryview(bytearray(1) + buffer.raw())[1:] for buffer in sent])
    pickle.dumps(copy, 5, buffer_callback=kept.append)
    assert {np.asarray(buffer).flags.aligned for buffer in kept} == {True}
    assert_array_equal(answers(copy, X), answers(model, X))
