import _thread
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from joblib.externals import loky
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone
from threadpoolctl import ThreadpoolController, threadpool_info, threadpool_limits

import fastml
from fastml._backend import serial_blas, thread_map, threads
from fastml._base.factorisations import interruptible, solve
from fastml._compiled import runtime

LIMIT = "import fastml; from fastml._compiled import runtime; print(runtime.thread_limit())"
threaded = pytest.mark.skipif(not runtime.openmp_version(), reason="a serial build")


def problem(n, d, classes, density=1):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d)).astype(np.float32) * (rng.random((n, d)) < density)
    y = (X[:, :classes] + 0.3 * rng.normal(size=(n, classes))).argmax(axis=1)
    return X if density == 1 else sparse.csr_array(X), y


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("model", "attribute", "shape"),
    [
        (fastml.LinearRegression(), "coef_", (30_000, 30, 3)),
        (fastml.Ridge(), "coef_", (900, 300, 3)),
        (fastml.Ridge(), "coef_", (8000, 1100, 3, 0.02)),
        (fastml.LogisticRegression(), "coef_", (30_000, 30, 2)),
        (fastml.LogisticRegression(), "coef_", (5000, 300, 5)),
        (fastml.LogisticRegression(), "coef_", (20_000, 1100, 3, 0.02)),
        (fastml.Lasso(0.01), "coef_", (2000, 1000, 3)),
        (fastml.SGDClassifier(random_state=0), "coef_", (5000, 20, 5)),
        (fastml.SVC(), "dual_coef_", (5000, 8, 2)),
        (fastml.SVC(), "dual_coef_", (3000, 60, 7)),
        (fastml.SVC(cache_size=7), "dual_coef_", (3000, 60, 5)),  # side by side on some thread counts only
        (fastml.SVR(), "dual_coef_", (3000, 200, 2, 0.2)),
        (fastml.KMeans(20, random_state=0), "cluster_centers_", (20_000, 8, 2)),
        (fastml.KMeans(20, random_state=0), "cluster_centers_", (5000, 100, 2)),
        (fastml.KMedians(5, random_state=0), "cluster_centers_", (5000, 10, 2)),
        (fastml.MLPClassifier((128, 64), max_iter=2, dropout=0.2, random_state=0), "loss_curve_", (2000, 200, 5)),
        (fastml.MLPClassifier(solver="lbfgs", max_iter=5, random_state=0), "loss_curve_", (2000, 200, 5, 0.1)),
    ],
    ids=str,
)
def test_the_same_bits_on_any_number_of_threads(model, attribute, shape):
    X, y = problem(*shape)
    results = []
    for count in (1, 2, 3):
        with fastml.config(n_threads=count):
            results.append((getattr(model.fit(X, y), attribute), model.predict(X)))
    for fitted, predicted in results[1:]:
        assert_array_equal(fitted, results[0][0])
        assert_array_equal(predicted, results[0][1])


@threaded
def test_limits_from_outside_are_honoured(python):
    assert python("-c", LIMIT, OMP_NUM_THREADS="3").stdout == "3\n"
    with fastml.config(n_threads=2), threadpool_limits(1):
        assert runtime.thread_limit() == 1


def test_a_container_quota_caps_the_threads(python):
    quota = "import os; os.environ.pop('OMP_NUM_THREADS', 0); os.environ['LOKY_MAX_CPU_COUNT'] = '1'; "
    assert python("-c", quota + LIMIT).stdout == "1\n"


@threaded
@pytest.mark.skipif(loky.cpu_count() < 2, reason="one core")
def test_turning_off_joblibs_processes_leaves_the_threads(python):
    script = "import os; os.environ.pop('OMP_NUM_THREADS', 0); " + LIMIT
    assert int(python("-c", script, JOBLIB_MULTIPROCESSING="0").stdout) >= 2


@threaded
def test_a_blas_that_is_limited_through_openmp_leaves_the_kernels_their_threads(monkeypatch):
    monkeypatch.setattr(threads, "_blas", lambda: ThreadpoolController().select(user_api="openmp"))
    with fastml.config(n_threads=2):
        before = runtime.thread_limit()
        with serial_blas():
            assert {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "openmp"} == {1}
            with fastml.config(n_threads=1):
                assert runtime.thread_limit() == 1
            assert runtime.thread_limit() == before
        assert runtime.thread_limit() == before


def test_thread_map_keeps_the_order_and_raises_the_error():
    with fastml.config(n_threads=2):
        assert thread_map(abs, range(0, -500, -1)) == list(range(500))
        with pytest.raises(ZeroDivisionError):
            thread_map(lambda number: 1 / number, range(-50, 50))


def test_no_fit_leaves_a_thread_flushing_denormals(python):
    script = """
import warnings, numpy as np, fastml
from scipy import sparse
warnings.simplefilter("ignore")
X = np.random.default_rng(0).normal(size=(3000, 8))
for model in fastml.SVC(), fastml.MLPClassifier(max_iter=1), fastml.GaussianMixture(3, max_iter=2):
    model.fit(X, X[:, 0] > 0)
print((fastml._compiled.graphs.gather(sparse.eye_array(10**5, format="csr"), np.full(10**5, 1e-310)) == 0).sum())
"""
    assert python("-c", script, OMP_NUM_THREADS="2").stdout == "0\n"


def test_work_goes_on_after_the_main_thread_has_ended(python):
    script = """
import atexit, threading, numpy as np, fastml
from fastml._base.factorisations import solve
model = fastml.KNeighborsClassifier(1, metric="manhattan").fit([[0], [1]], [0, 1])
def serve():
    print(model.predict([[1]]), solve(np.eye(1024), np.ones(1024)).sum())
threading.Thread(target=lambda: (threading.main_thread().join(), serve())).start()
atexit.register(serve)
"""
    assert python("-c", script).stdout == "[1] 1024.0\n" * 2


def test_a_forked_child_can_fit(python):
    script = """
import os, signal, numpy as np, fastml
X = np.random.default_rng(0).random((20_000, 8))
fit = lambda: fastml.KMeans(20, random_state=0).fit(X).inertia_
expected = fit()
if not (child := os.fork()):
    signal.alarm(20)
    os._exit(fit() != expected)
print(os.waitpid(child, 0)[1])
"""
    assert python("-c", script, OMP_NUM_THREADS="2").stdout == "0\n"


def test_python_threads_fit_at_once_and_blas_gets_its_threads_back():
    X, y = problem(3000, 40, 3)
    models = [fastml.Ridge(), fastml.SVC(), fastml.KMeans(5, random_state=0)] * 3
    before = threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda model: clone(model).fit(X, y).predict(X), models))
    for model, predicted in zip(models[:3], found[3:], strict=False):
        assert_array_equal(model.fit(X, y).predict(X), predicted)
    assert threadpool_info() == before
    with serial_blas():
        assert {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"} <= {1}


@pytest.mark.parametrize(
    "model",
    [
        fastml.SVC(C=1e6, kernel="linear", max_iter=10**12),
        fastml.MLPClassifier((2000, 2000), batch_size=1),
        fastml.KMeans(500, n_init=10**6),
    ],
    ids=lambda model: type(model).__name__,
)
def test_ctrl_c_stops_an_endless_fit_and_leaves_no_model(model, rng, request):
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    X, y = rng.normal(size=(20_000, 10)), rng.integers(4, size=20_000)
    threading.Timer(0.3, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert vars(model) == vars(clone(model))


def test_ctrl_c_leaves_a_factorisation_that_never_looks_for_it(request):
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    release, ended = threading.Event(), []

    def deaf(matrix):
        _thread.interrupt_main()
        ended.append(release.wait(60))

    with pytest.raises(KeyboardInterrupt):
        interruptible(deaf)(np.empty((1024, 1024)))
    assert not ended
    release.set()


def test_a_large_factorisation_gives_its_result_or_its_error():
    assert (solve(2 * np.eye(1024), np.ones(1024)) == 0.5).all()
    with pytest.raises(np.linalg.LinAlgError):
        solve(np.zeros((1024, 1024)), np.ones(1024))


@pytest.mark.parametrize(("setting", "count"), [({}, "5000"), ({"GOMP_SPINCOUNT": "7"}, "7")])
def test_idle_threads_spin_briefly_unless_the_user_says_otherwise(python, setting, count):
    script = "import os; del os.environ['OMP_WAIT_POLICY']; import fastml; print(os.environ.get('GOMP_SPINCOUNT'))"
    result = python("-c", script, OMP_DISPLAY_ENV="verbose", **setting)
    if sum(pool["prefix"] == "libgomp" for pool in threadpool_info()) < 2:
        pytest.skip("the kernels have no copy of GCC's OpenMP to themselves")
    assert f"GOMP_SPINCOUNT = '{count}'" in result.stderr
    assert result.stdout == f"{setting.get('GOMP_SPINCOUNT')}\n"
