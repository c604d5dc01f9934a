import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import sklearn

# Test processes run side by side, so no idle thread may spin. They inherit these from the one that starts them.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")


def pytest_runtest_setup(item):
    if item.get_closest_marker("current_peer") and tuple(map(int, sklearn.__version__.split(".")[:2])) < (1, 9):
        pytest.skip("it compares with scikit-learn 1.9")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def data_folder():
    if not os.environ.get("FASTML_TEST_DATA"):
        pytest.skip("FASTML_TEST_DATA does not name the folder of reference data")
    return Path(os.environ["FASTML_TEST_DATA"])


@pytest.fixture(scope="session")
def python():
    """Run a fresh interpreter with these arguments, and these extra environment variables."""

    def run(*arguments, **environment):
        command = [sys.executable, *arguments]
        return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=280)

    return run


@pytest.fixture(autouse=True)
def figures_are_closed():
    yield
    if "matplotlib.pyplot" in sys.modules:
        sys.modules["matplotlib.pyplot"].close("all")
