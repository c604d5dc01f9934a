import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets, ensemble, tree
from sklearn.base import clone
from sklearn.metrics import f1_score, r2_score

import fastml
from fastml import ExtraTreesClassifier, ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor
from fastml.tree import _base

FORESTS = [RandomForestClassifier, RandomForestRegressor, ExtraTreesClassifier, ExtraTreesRegressor]
each = pytest.mark.parametrize("kind", FORESTS)


@pytest.fixture
def rows(rng):
    X = rng.normal(size=(150, 4)).astype(np.float32)
    return X, (X[:, 0] + X[:, 1] ** 2 + rng.normal(size=150) / 2 > 1.5).astype(int)


@pytest.mark.parametrize("kind", [*FORESTS, fastml.DecisionTreeClassifier, fastml.DecisionTreeRegressor])
def test_the_defaults_are_as_accurate_as_scikit_learns(kind):
    classify = kind.__name__.endswith("Classifier")
    X, y = (datasets.load_digits if classify else datasets.load_diabetes)(return_X_y=True)
    peer = getattr(ensemble, kind.__name__, None) or getattr(tree, kind.__name__)
    size = {"n_estimators": 12} if kind in FORESTS else {}
    ours, theirs = (
        [one(random_state=seed, **size).fit(X[:400:2], y[:400:2]).score(X[1::2], y[1::2]) for seed in range(5)]
        for one in (kind, peer)
    )
    assert np.mean(ours) > np.mean(theirs) - 2 * np.std(theirs + ours)


def test_each_tree_is_scikit_learns_on_the_rows_that_it_drew(rows, rng):
    X, y = rows[0], rows[1] + rng.normal(size=150)
    params = {"max_depth": 2, "min_samples_leaf": 10}
    forest = RandomForestRegressor(4, max_samples=0.8, random_state=0, **params).fit(X, y)
    assert {len(drawn) for drawn in forest.estimators_samples_} == {120}
    counts = (np.bincount(drawn, minlength=150) for drawn in forest.estimators_samples_)
    peers = [tree.DecisionTreeRegressor(**params).fit(X, y, weights) for weights in counts]
    assert_allclose(forest.predict(X), np.mean([peer.predict(X) for peer in peers], axis=0))
    assert_allclose(forest.feature_importances_, np.mean([peer.feature_importances_ for peer in peers], axis=0))
    assert_array_equal(forest.apply(X).T, [peer.apply(X) for peer in peers])
    assert_allclose(forest.estimators_[2].predict(X), peers[2].predict(X))
    paths, starts = forest.decision_path(X)
    assert_array_equal(paths[:, starts[1] : starts[2]].toarray(), peers[1].decision_path(X).toarray())


@each
def test_out_of_bag_answers_come_from_the_trees_that_did_not_draw_the_row(kind, rows):
    X, y = rows
    classify = kind.__name__.endswith("Classifier")
    with pytest.warns(UserWarning, match="no out-of-bag answer"):
        forest = kind(6, bootstrap=True, oob_score=f1_score if classify else True, random_state=0).fit(X, y)
    answers = [one.predict_proba(X)[:, 1] if classify else one.predict(X) for one in forest]
    drew = [np.isin(np.arange(150), drawn) for drawn in forest.estimators_samples_]
    means = np.ma.array(answers, mask=drew).mean(axis=0)
    assert_allclose(forest.oob_decision_function_[:, 1] if classify else forest.oob_prediction_, means.filled(np.nan))
    y, means = y[~means.mask], means.compressed()
    assert forest.oob_score_ == pytest.approx(f1_score(y, means > 0.5) if classify else r2_score(y, means))


@pytest.mark.parametrize("kind", [*FORESTS, fastml.IsolationForest])
def test_a_warm_start_equals_one_long_fit(kind, rows):
    X, y = rows
    warm = kind(n_estimators=3, warm_start=True, random_state=0).fit(X, y).set_params(n_estimators=7).fit(X, y)
    for found, expected in zip(
        warm.estimators_, kind(n_estimators=7, random_state=0).fit(X, y).estimators_, strict=True
    ):
        assert_array_equal(found.tree_.threshold, expected.tree_.threshold)
    with pytest.warns(UserWarning, match="does not fit new trees"):
        warm.fit(X, y)
    with pytest.raises(ValueError, match="at least the 7 trees"):
        warm.set_params(n_estimators=2).fit(X, y)


def test_a_warm_start_refuses_other_classes(rows):
    forest = RandomForestClassifier(2, warm_start=True).fit(*rows).set_params(n_estimators=3)
    with pytest.raises(ValueError, match="outputs and classes"):
        forest.fit(rows[0], rows[1] + 1)
    assert_array_equal(forest.classes_, [0, 1])


@each
def test_weights_are_repeated_rows_if_the_draws_go_by_the_total_weight(kind, rows, rng):
    (X, y), weights = rows, rng.integers(3, size=150)
    forest = kind(4, bootstrap=True, max_samples=1.0, max_depth=2, random_state=0)
    expected = clone(forest).fit(X.repeat(weights, axis=0), y.repeat(weights)).predict(X)
    assert_allclose(forest.fit(X, y, weights).predict(X), expected)


def test_a_row_without_weight_is_absent_and_huge_weights_cost_nothing(rows):
    X, y = rows
    forest = RandomForestRegressor(4, random_state=0)
    assert_array_equal(clone(forest).fit(X, y, np.arange(150) % 2).predict(X), forest.fit(X[1::2], y[1::2]).predict(X))
    assert forest.set_params(max_samples=0.5).fit(X, y, 1e12).score(X, y) == 1
    with pytest.warns(UserWarning, match="draws only 1 rows"):
        forest.fit(X, y, 1 / 150)


@pytest.mark.parametrize(("class_weight", "tolerance"), [("balanced", 0.04), ("balanced_subsample", 1e-12)])
def test_balanced_classes_weigh_the_same_in_the_roots(class_weight, tolerance, rows):
    forest = RandomForestClassifier(20, max_depth=1, class_weight=class_weight, random_state=0).fit(*rows)
    assert_allclose(np.mean([one.tree_.value[0, 0] for one in forest], axis=0), 0.5, atol=tolerance)


def test_a_search_ranks_once_and_grows_only_the_largest(rows, monkeypatch):
    X, y = rows
    grid = [{"n_estimators": n, "max_depth": depth, "ccp_alpha": n / 500} for n in (2, 5, 3) for depth in (2, None)]
    expected = [RandomForestClassifier(random_state=0, **params).fit(X, y).predict_proba(X) for params in grid]
    calls = []
    for name in ("rank_columns", "grow_trees"):
        real = getattr(_base, name)
        monkeypatch.setattr(
            _base, name, lambda *args, real=real, **kwargs: calls.append(real.__name__) or real(*args, **kwargs)
        )
    models = RandomForestClassifier._fit_together([RandomForestClassifier(random_state=0, **one) for one in grid], X, y)
    assert calls == ["rank_columns", "grow_trees", "grow_trees"]
    assert_array_equal([model.predict_proba(X) for model in models], expected)


@pytest.mark.parametrize("kind", [RandomForestClassifier, fastml.IsolationForest])
def test_progress_is_shown(kind, rows, capsys):
    kind(n_estimators=3, verbose=1).fit(*rows)
    assert "3/3" in capsys.readouterr().err


def test_isolation_scores_are_scikit_learns_within_chance(rng):
    X = rng.normal(size=(600, 3))
    X[:6, 1] += 9
    ours = fastml.IsolationForest(n_estimators=400, contamination=0.01, random_state=0).fit(X)
    expected = ensemble.IsolationForest(random_state=0).fit(X).score_samples(X)
    assert abs(ours.score_samples(X) - expected).mean() < 0.012
    assert_array_equal(np.flatnonzero(ours.predict(X) < 0), range(6))
    assert ours.feature_importances_.argmax() == 1


def test_isolation_trees_do_not_depend_on_their_batch(rng):
    X = rng.normal(size=(2000, 2))
    model = fastml.IsolationForest(n_estimators=40, max_samples=16, warm_start=True, random_state=0)
    expected = clone(model).fit(X).score_samples(X)
    assert_array_equal(
        model.set_params(n_estimators=9).fit(X).set_params(n_estimators=40).fit(X).score_samples(X), expected
    )


def test_an_isolation_score_is_the_papers_formula_of_its_trees_paths(rng):
    X = np.where(rng.random((50, 5)) < 0.1, np.nan, rng.normal(size=(50, 5)))
    model = fastml.IsolationForest(n_estimators=5, max_samples=20, max_features=2, random_state=0)
    model.fit(X, sample_weight=np.arange(50) % 2 * (1 + np.arange(50)))
    assert all((drawn % 2).all() and len(set(drawn)) == 20 for drawn in model.estimators_samples_)

    def average(n):
        return 2 * (np.log(n - 1) + np.euler_gamma) - 2 * (n - 1) / n if n > 2 else n - 1

    paths = []
    for one, columns in zip(model.estimators_, model.estimators_features_, strict=True):
        leaves = one.apply(X[:, columns])
        paths.append(one.tree_.compute_node_depths()[leaves] - 1 + list(map(average, one.tree_.n_node_samples[leaves])))
    assert_allclose(model.score_samples(X), -(2 ** (-np.mean(paths, axis=0) / average(20))))


def test_an_isolation_tree_tells_its_limit_of_depth(rows):
    forest = fastml.IsolationForest(n_estimators=3, max_samples=100, random_state=0).fit(rows[0])
    assert [(one.max_depth, one.get_depth()) for one in forest.estimators_] == [(7, 7)] * 3


@pytest.mark.parametrize("bootstrap", [True, False])
def test_the_rows_drawn_take_four_bytes_each(rows, bootstrap):
    forest = RandomForestClassifier(n_estimators=2, bootstrap=bootstrap).fit(*rows)
    assert [drawn.dtype for drawn in forest.estimators_samples_] == [np.int32] * 2


@each
def test_a_clone_of_a_tree_grows_it_again_from_the_rows_that_it_drew(kind, rows):
    X, y = rows
    forest = kind(n_estimators=2, max_features=2, bootstrap=True, random_state=0).fit(X, y)
    for member, drawn in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        again = clone(member).fit(X[drawn], y[drawn])
        assert_array_equal(again.tree_.feature, member.tree_.feature)
        assert_allclose(again.tree_.value, member.tree_.value)


@each
def test_an_unfitted_forest_names_its_kind_of_tree(kind):
    ours, theirs = kind(max_depth=3).estimator, getattr(ensemble, kind.__name__)(max_depth=3).estimator
    assert (ours.splitter, ours.criterion, ours.max_depth) == (theirs.splitter, theirs.criterion, theirs.max_depth)
