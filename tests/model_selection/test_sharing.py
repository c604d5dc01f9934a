"""What is done once, and where it runs."""

import threading
from collections import Counter
from contextlib import nullcontext

import joblib
import numpy as np
import pytest
from sklearn import tree
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.exceptions import FitFailedWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import KFold, ShuffleSplit
from sklearn.model_selection import learning_curve as peer_curve
from sklearn.pipeline import make_pipeline
from sklearn.utils import check_random_state

import fastml
from fastml._backend import kernels, thread_limit
from fastml._backend.threads import check_cancelled, side_by_side, side_by_side_count, thread_map
from fastml._base.search import fold, pacing, schedule
from fastml._base.search.engine import evaluate
from fastml._base.search.plan import Step
from fastml._base.search.protocol import SharesWork
from fastml.impute import SimpleImputer
from fastml.model_selection import GridSearchCV, cross_validate, learning_curve
from fastml.preprocessing import StandardScaler

X = np.random.default_rng(0).normal(size=(60, 3))
Y = (X[:, 0] + X[:, 1] ** 2 > 1).astype(int)
CALLS = Counter()


@pytest.fixture(autouse=True)
def fresh_counts():
    CALLS.clear()


class Shift(TransformerMixin, BaseEstimator):
    def __init__(self, by=0):
        self.by = by

    def fit(self, X, y=None):
        CALLS["step"] += 1
        return self

    def transform(self, X):
        return X + self.by


class Threshold(ClassifierMixin, BaseEstimator):
    def __init__(self, level=0):
        self.level = level

    def fit(self, X, y):
        CALLS["fit"] += 1
        if self.level is None:
            raise ValueError("It needs a level.")
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        CALLS["predict"] += 1
        return (X[:, 0] > self.level).astype(int)


class Together(SharesWork, Threshold):
    @classmethod
    def _fit_together(cls, models, X, y):
        CALLS["together", len(models)] += 1
        return super()._fit_together(models, X, y)

    @classmethod
    def _answer_together(cls, models, method, X):
        return ((X[:, 0] > model.level).astype(int) for model in models)


class AcrossFolds(SharesWork, Threshold):
    @classmethod
    def _share_folds(cls, models, X, y, trains):
        CALLS["prepared"] += 1
        return lambda models, index: [model.fit(None, y[trains[index]]) for model in models]

    @classmethod
    def _fit_together(cls, models, X, y):
        raise MemoryError

    @classmethod
    def _answer_together(cls, models, method, X):
        yield models[0].predict(X)
        raise MemoryError


def scores_of(model, grid, **options):
    search = GridSearchCV(model, grid, **{"cv": 3, "refit": False} | options).fit(X, Y)
    return search.cv_results_["mean_test_score"].tolist()


def test_each_prefix_is_fitted_once_and_each_candidate_predicts_once():
    grid = {"shift-1__by": [0, 1], "shift-2__by": [0, 1, 2], "threshold__level": [0, 1]}
    scoring = {"score": "accuracy", "f1": "f1", "recall": "recall"}
    scores_of(make_pipeline(Shift(), Shift(), Threshold()), grid, scoring=scoring)
    assert dict(CALLS) == {"step": 3 * (2 + 6), "fit": 3 * 12, "predict": 3 * 12}


def test_a_family_gets_a_bounded_number_of_candidates_and_their_errors_stay_apart(monkeypatch):
    monkeypatch.setattr(fold, "MOST_TOGETHER", 3)
    grid = {"level": [0, None, 1, 2]}
    with pytest.warns(FitFailedWarning, match="needs a level"):
        found = scores_of(Together(), grid, error_score=-1)
    assert dict(CALLS) == {("together", 3): 3, ("together", 1): 3, "fit": 12}
    assert found.pop(1) == -1
    assert found == scores_of(Threshold(), {"level": [0, 1, 2]})


def test_folds_share_only_where_no_step_comes_first_and_a_family_that_raises_is_passed_over():
    expected = scores_of(Threshold(), {"level": [0, 1, 2]})
    assert scores_of(make_pipeline(Shift(), AcrossFolds()), {"acrossfolds__level": [0, 1, 2]}) == expected
    assert CALLS["prepared"] == 0
    assert scores_of(AcrossFolds(), {"level": [0, 1, 2]}) == expected
    assert CALLS["prepared"] == 1


def test_a_learning_curve_starts_each_size_from_the_one_before():
    starts = []

    class Growing(SharesWork, Threshold):
        __module__ = "fastml"

        def fit(self, X, y):
            self.rows_ = X
            return super().fit(X, y)

        def _fit_from(self, earlier, X, y):
            starts.append((len(earlier.rows_), len(X), np.array_equal(earlier.rows_, X[: len(earlier.rows_)])))
            return self.fit(X, y)

    options = {"train_sizes": [10, 20, 30], "cv": 2, "shuffle": True, "random_state": 0}
    found, expected = (learning_curve(model, X, Y, **options) for model in (Growing(), Threshold()))
    np.testing.assert_equal(found, expected)
    assert sorted(starts) == [(10, 20, True)] * 2 + [(20, 30, True)] * 2


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("first", [StandardScaler(), SimpleImputer(), SimpleImputer(add_indicator=True)])
def test_a_curve_that_reuses_its_memory_has_the_scores_of_separate_fits(first, dtype):
    rows = X.astype(dtype)
    if isinstance(first, SimpleImputer):
        rows[[18, 48], 1] = np.nan  # only the longer training sets have a gap, and so an indicator
    model = make_pipeline(first, StandardScaler(), fastml.LogisticRegression())
    options = {"train_sizes": [12, 20, 30], "cv": KFold(2), "scoring": "neg_log_loss"}
    found = learning_curve(model, rows, Y, **options)
    np.testing.assert_allclose(found[1:], peer_curve(model, rows, Y, **options)[1:], rtol=1e-4)


def test_settings_go_through_the_users_set_params():
    class Hidden(Threshold):
        def set_params(self, secret):
            self.secret = secret
            return self

        def fit(self, X, y):
            self.level = self.secret
            return super().fit(X, y)

    assert scores_of(Hidden(), {"secret": [0, 1]}) == scores_of(Threshold(), {"level": [0, 1]})


def test_a_subclass_is_fitted_in_its_own_way():
    class Own(Together):
        pass

    scores_of(Own(), {"level": [0, 1]})
    assert dict(CALLS) == {"fit": 6, "predict": 6}


def test_no_test_document_reaches_the_vocabulary():
    texts = ["red apple", "green apple", "red car", "fast car"]
    model = make_pipeline(TfidfVectorizer(), fastml.Ridge())
    folds = [([0, 1, 2, 3], [0, 1]), ([0, 1, 2, 3], [4, 5])]
    found = [
        evaluate(model, [{}], texts + others, np.arange(6.0), folds, train_scores=True).train["score"]
        for others in (["red red", "apple pie"], ["blue sky", "fast fast car"])
    ]
    np.testing.assert_array_equal(*found)


def test_threads_change_no_score(monkeypatch):
    monkeypatch.setattr(pacing, "BRIEF_SECONDS", 0)
    model = fastml.make_pipeline(fastml.StandardScaler(), fastml.KMeans(random_state=0))
    found = []
    for count in (1, 2, 7):
        with fastml.config(n_threads=count):
            found.append(scores_of(model, {"kmeans__n_clusters": [2, 3, 4, 5]}))
    assert found[0] == found[1] == found[2]


def test_the_users_estimator_stays_in_the_callers_thread(monkeypatch):
    monkeypatch.setattr(pacing, "BRIEF_SECONDS", 0)
    monkeypatch.setattr(schedule, "WATCHED_SECONDS", 0)
    monkeypatch.setattr(schedule, "PROCESS_SECONDS", 0)
    with fastml.config(n_threads=2):
        found = cross_validate(
            Threshold(), X, Y, scoring=lambda *_: threading.get_ident() == threading.main_thread().ident
        )
    assert found["test_score"].all()
    assert CALLS["fit"] == 5


def test_a_long_search_of_scikit_learns_moves_to_workers(monkeypatch):
    model, grid = tree.DecisionTreeClassifier(random_state=0), {"max_depth": [1, 2, 3]}
    expected = scores_of(model, grid)
    tasks = []
    task = schedule._task
    monkeypatch.setattr(schedule, "_task", lambda *args: tasks.append(args[5]) or task(*args))
    for name, value in {"WATCHED_SECONDS": 0, "PROCESS_SECONDS": 0, "ONE_CORE": np.inf}.items():
        monkeypatch.setattr(schedule, name, value)
    with fastml.config(n_threads=2), joblib.parallel_config(prefer="threads"):
        assert scores_of(model, grid) == expected
        assert sum(map(len, tasks)) == (8 if thread_limit() > 1 else 0)


def test_a_search_spreads_over_a_dask_cluster():
    distributed = pytest.importorskip("distributed")

    def scoring(model, X, y):
        return {"score": model.score(X, y), "on_worker": distributed.get_worker().address.startswith("tcp://127.0.0.1")}

    model = fastml.make_pipeline(fastml.StandardScaler(), fastml.LogisticRegression())
    grid = {"logisticregression__C": [0.01, 1]}
    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0", "processes": False}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster),
        joblib.parallel_config(backend="dask"),
    ):
        results = GridSearchCV(model, grid, scoring=scoring, refit=False, cv=3).fit(X, Y).cv_results_
    assert results["mean_test_on_worker"].tolist() == [1, 1]
    assert results["mean_test_score"].tolist() == scores_of(model, grid)


def test_verbose_shows_one_bar(capsys):
    scores_of(fastml.Ridge(), {"alpha": [1, 2]}, verbose=3)
    out, err = capsys.readouterr()
    assert not out
    assert err.count("\n") == 1
    assert "6/6" in err


def test_tasks_share_out_the_threads_and_keep_the_backend():
    with fastml.config(backend="reference", n_threads=2):
        threads = thread_limit()
        found = side_by_side(lambda _: (thread_limit(), side_by_side_count(), kernels.backend), range(3))
    assert found == [(threads, 1, "reference"), (1, threads, "reference"), (1, threads, "reference")]


def test_an_interrupt_ends_the_other_threads():
    caller = threading.get_ident()
    started = threading.Event()
    ended = threading.Event()

    def task(_):
        if threading.get_ident() == caller:
            started.wait(5)
            raise KeyboardInterrupt
        started.set()
        try:
            while True:
                check_cancelled()
        finally:
            ended.set()

    with pytest.raises(KeyboardInterrupt):
        thread_map(task, range(2), 2)
    assert ended.wait(5)


def test_unseeded_models_repeat_after_a_global_seed_in_any_order_of_work(monkeypatch):
    model = fastml.make_pipeline(fastml.KMeans(9, n_init=1), fastml.SGDRegressor(max_iter=2, tol=None))
    shared = check_random_state(None)
    state = shared.get_state()

    def scores():
        found = cross_validate(model, X, Y, cv=[(np.arange(40), np.arange(40, 60))] * 3, return_estimator=True)
        assert all(step.random_state is None for each in found["estimator"] for step in each)
        return found["test_score"].tolist()

    first = scores()
    assert len({*first, *scores()}) == 6
    monkeypatch.setattr(pacing.Pace, "run", lambda self, function, items, *_: [*map(function, items[::-1])][::-1])
    shared.set_state(state)
    assert scores() == first


def test_a_splitter_that_draws_from_the_global_generator_keeps_a_model_off_threads():
    splitters = [KFold(), KFold(shuffle=True, random_state=0), KFold(shuffle=True), ShuffleSplit()]
    assert [Step(None, fastml.LassoCV(cv=cv)).is_ours for cv in splitters] == [True, True, False, False]


def test_no_trial_follows_one_whose_threads_waited(monkeypatch):
    trials = []
    clock = iter([0, 1, 1, 9, 9, 10])
    monkeypatch.setattr(pacing, "perf_counter", lambda: next(clock))
    monkeypatch.setattr(pacing, "side_by_side", lambda _, items, width: trials.append(items) or [(1, 3, 8), (2, 3, 8)])
    pace = pacing.Pace(folds=2)
    assert pace.run(abs, range(4), 2) == pace.run(abs, range(4), 2) == [0, 1, 2, 3]
    assert trials == [range(1, 3)]


@pytest.mark.parametrize(("spin", "limits"), [(np.inf, 6), (0, 2)], ids=["short", "long"])
def test_only_a_short_foreign_step_keeps_blas_serial(spin, limits, monkeypatch):
    monkeypatch.setattr(fold, "SPIN_SECONDS", spin)
    monkeypatch.setattr(fold, "serial_blas", lambda: CALLS.update(["serial"]) or nullcontext())
    cross_validate(make_pipeline(Shift(), fastml.GaussianNB()), X, Y, cv=3)
    assert CALLS["serial"] == limits  # a fit and a transform for each fold, until a fit proves long


def test_a_subclass_may_schedule_its_own_candidates():
    class Doubling(GridSearchCV):
        def _run_search(self, evaluate_candidates):
            (first,) = evaluate_candidates([{"alpha": 3}])["params"]
            evaluate_candidates([{"alpha": 2 * first["alpha"]}])

    assert Doubling(fastml.Ridge(), {}).fit(X, Y).cv_results_["params"] == [{"alpha": 3}, {"alpha": 6}]
