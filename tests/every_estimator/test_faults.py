"""Crashes, leaks and threads."""

import gc
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastml
from tests.every_estimator.catalogue import NAMES, answers, data, fit, make
from tests.every_estimator.tampering import out_of_range


def test_inconsistent_attributes_and_bad_indices_crash_nothing(python):
    done = python("-m", "tests.every_estimator.tampering", PYTHONPATH=str(Path(__file__).parents[2]))
    assert done.stdout.endswith("survived\n"), done.stdout[-100:] + done.stderr[:3000]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_python_threads_fit_and_predict_at_once():
    def run(name):
        X, y = data(name, 0)
        return answers(make(name).fit(X, y), X), answers(shared[name], X)

    shared = {name: fit(name, *data(name, 0)) for name in NAMES}
    with ThreadPoolExecutor(4) as pool:
        for name, found in zip(NAMES * 2, pool.map(run, NAMES * 2), strict=True):
            assert_array_equal(found, [answers(shared[name], data(name, 0)[0])] * 2, name)


def test_a_thousand_fits_leak_nothing():
    """Kernels take their scratch from Python's allocators, so tracemalloc sees it."""
    problems = {name: data(name, 0, 30) for name in NAMES}

    def rounds(count):
        for name, (X, y) in list(problems.items()) * count:
            answers(fit(name, X, y), X)
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    before, after = rounds(3), rounds(-(-1000 // len(NAMES)))
    tracemalloc.stop()
    assert after - before < 50 * 1000  # bytes; one leaked array in each fit would be more


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "bsr"])
@pytest.mark.parametrize(
    "call",
    [
        fastml.metrics.pairwise.rbf_kernel,
        fastml.association.frequent_itemsets,
        lambda bad: fastml.metrics.pairwise.linear_kernel(bad, dense_output=False),
        lambda bad: fastml.feature_selection.mutual_information(bad, [0, 1, 0, 1]),
        lambda bad: fastml.mdp.value_iteration([bad], np.ones(4)),
        lambda bad: fastml.mdp.value_iteration([np.eye(4)] * 4, bad),
        lambda bad: fastml.diagnostics.diagnose(fastml.Ridge(), bad, np.arange(4.0), cv=2),
        lambda bad: fastml.optimize.cost_function(fastml.Ridge(), bad, np.arange(4.0)),
        lambda bad: setattr(fastml.Ridge(), "coef_", bad),
    ],
)
def test_functions_refuse_indices_out_of_range(call, form):
    with pytest.raises(ValueError, match=r"ind(ex|ices)"):
        call(out_of_range(np.eye(4), form))
