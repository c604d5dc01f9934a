import shutil
import threading
from pathlib import Path

import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris
from sklearn.preprocessing import scale

import fastml
from fastml import reference
from fastml._backend import kernels
from fastml._compiled import VARIANT

MODELS = [
    (fastml.LinearRegression(), "predict"),
    (fastml.RidgeCV(), "predict"),
    (fastml.LogisticRegression(), "predict_proba"),
    (fastml.LogisticRegression(solver="newton-cg", tol=1e-9), "predict_proba"),
    (fastml.GeneralizedLinearModel("poisson"), "predict"),
    (fastml.Lasso(0.01), "predict"),
    (fastml.LinearSVC(loss="hinge", tol=1e-10), "decision_function"),
    (fastml.SGDRegressor(penalty="elasticnet", average=True, tol=0.01, random_state=0), "predict"),
    (fastml.SVC(tol=1e-8), "decision_function"),
    (fastml.SVR(tol=1e-8), "predict"),
    (fastml.OneClassSVM(tol=1e-8), "decision_function"),
    (fastml.KMeans(3, random_state=0), "transform"),
    (fastml.KMedians(3, random_state=0), "transform"),
    (fastml.MiniBatchKMeans(3, random_state=0), "transform"),
    (fastml.MLPClassifier(batch_size=32, tol=0.01, dropout=0.1, random_state=0), "predict_proba"),
    (fastml.MLPRegressor(hidden_layer_sizes=5, activation="tanh", solver="lbfgs", tol=0.01, random_state=0), "predict"),
]


@pytest.mark.parametrize("backend", ["reference", "checked"])
@pytest.mark.parametrize(("model", "method"), MODELS, ids=lambda value: type(value).__name__)
def test_every_backend_fits_the_same_model(model, method, backend):
    X, y = load_iris(return_X_y=True)
    X = scale(X)
    expected = getattr(model.fit(X, y), method)(X)
    with fastml.config(backend=backend):
        assert_allclose(getattr(model.fit(X, y), method)(X), expected, atol=1e-6)


def test_the_backend_is_local_to_the_block_and_the_thread():
    compiled, seen = kernels.smo, []
    with fastml.config(backend="reference"):
        with fastml.config(n_threads=1):
            assert kernels.smo is reference.smo
        other = threading.Thread(target=lambda: seen.append(kernels.smo))
        other.start()
        other.join()
        with pytest.raises(KeyError), fastml.config(backend="compiled"):
            raise KeyError
        assert kernels.smo is reference.smo
    assert seen == [compiled]
    assert kernels.smo is compiled


@pytest.mark.parametrize("options", [{"backend": "fast"}, {"n_threads": 0}, {"n_threads": 1.5}])
def test_a_bad_option_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))), fastml.config(**options):
        pass


def test_show_config(capsys):
    with fastml.config(n_threads=1):
        fastml.show_config()
    shown = {line[:17].strip(): line[17:] for line in capsys.readouterr().out.splitlines()}
    assert shown["instruction set"].startswith(VARIANT)
    assert shown["threads"].startswith("1 ")
    assert shown["BLAS"]


def test_missing_kernels_are_an_import_error_that_says_how_to_build(tmp_path, python):
    shutil.copytree(Path(fastml.__file__).parent, tmp_path / "unbuilt", ignore=shutil.ignore_patterns("*.so"))
    done = python("-c", f"import sys; sys.path.insert(0, {str(tmp_path / 'unbuilt')!r}); import _compiled")
    assert "ImportError: fastml's compiled kernels are missing. Build them with `pip install" in done.stderr
