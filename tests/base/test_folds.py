import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris
from sklearn.metrics import brier_score_loss, get_scorer, log_loss
from sklearn.model_selection import GroupKFold, KFold, PredefinedSplit, StratifiedKFold
from sklearn.pipeline import make_pipeline

from fastml import ElasticNetCV, LassoCV, LogisticRegression, LogisticRegressionCV
from fastml._base.folds import mean_scores, split

rng = np.random.default_rng(0)
X = rng.normal(size=(90, 3))
target = X[:, 0] + rng.normal(size=90)
groups = np.arange(90) % 6
SEARCHES = {
    "lasso": (lambda **more: LassoCV(alphas=4, **more), target),
    "net": (lambda **more: ElasticNetCV(alphas=4, **more), target),
    "logistic": (lambda **more: logistic_cv(scoring="neg_log_loss", **more), target > 0),
}
every_search = pytest.mark.parametrize(("make", "y"), SEARCHES.values(), ids=SEARCHES)


def logistic_cv(**settings):
    return LogisticRegressionCV(**{"Cs": [0.1, 10], "use_legacy_attributes": False} | settings)


def scores_of(model):
    return model.scores_ if hasattr(model, "scores_") else model.mse_path_


@every_search
@pytest.mark.parametrize("cv", [None, KFold(3, shuffle=True, random_state=0), GroupKFold(3)])
def test_rows_of_zero_weight_are_in_no_fold(make, y, cv):
    grouped = isinstance(cv, GroupKFold)
    weighted = make(cv=cv).fit(X, y, np.arange(90) >= 40, groups=groups if grouped else None)
    without = make(cv=cv).fit(X[40:], y[40:], groups=groups[40:] if grouped else None)
    assert_allclose(scores_of(weighted), scores_of(without), rtol=1e-6)
    assert_allclose(weighted.coef_, without.coef_, atol=1e-6)


@pytest.mark.parametrize("listed", [False, True])
def test_folds_that_name_their_rows_keep_them_and_lose_those_without_weight(listed):
    cv = PredefinedSplit([0, 0, 1, 1, 2, 2])
    folds = split(cv.split() if listed else cv, X[:6], target[:6], np.array([0, 0, 1, 1, 0, 2]))
    assert [(list(train), list(test)) for train, test in folds] == [([5], [2, 3]), ([2, 3], [5])]


def test_a_search_without_a_usable_fold_says_so():
    with pytest.raises(ValueError, match="No fold of cv has both rows of two classes"):
        logistic_cv(cv=KFold(2)).fit(X, np.arange(90) < 45)
    with pytest.raises(ValueError, match="undefined on every fold"):
        mean_scores(np.full((2, 3), np.nan))


def test_a_fold_that_scores_no_candidate_does_not_hide_the_others():
    assert_array_equal(mean_scores(np.array([[np.nan] * 3, [1, 2, np.nan], [3, 6, 9]])), [2, 4, -np.inf])


@every_search
def test_groups_reach_the_splitter_through_a_pipeline(make, y):
    expected = make(cv=list(GroupKFold(3).split(X, y, groups))).fit(X, y)
    with sklearn.config_context(enable_metadata_routing=True):
        found = make_pipeline(make(cv=GroupKFold(3))).fit(X, y, groups=groups)[-1]
        weighted = make(cv=GroupKFold(3)).fit(X, y, np.ones(90), groups=groups)
    assert_array_equal(scores_of(found), scores_of(expected))
    assert_allclose(scores_of(weighted), scores_of(expected), rtol=1e-6)
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        make().fit(X, y, colour=groups)


@pytest.mark.parametrize("wanted", [False, True])
def test_a_scorer_gets_the_weights_only_if_it_asks(wanted):
    y, weights, train, test = target > 0, 1.0 + groups, np.arange(60), np.arange(60, 90)
    chances = LogisticRegression().fit(X[train], y[train], weights[train]).predict_proba(X[test])
    with sklearn.config_context(enable_metadata_routing=True):
        scorer = get_scorer("neg_log_loss").set_score_request(sample_weight=wanted)
        model = logistic_cv(Cs=[1], cv=[(train, test)], scoring=scorer).fit(X, y, weights)
        assert model.score(X, y, weights) == pytest.approx(
            -log_loss(y, model.predict_proba(X), sample_weight=weights if wanted else None)
        )
    expected = -log_loss(y[test], chances, sample_weight=weights[test] if wanted else None)
    assert model.scores_.item() == pytest.approx(expected)


@pytest.mark.parametrize("scoring", ["neg_brier_score", get_scorer("neg_brier_score"), "f1", "average_precision"])
def test_named_classes_score_like_numbered_ones(scoring):
    names = np.where(target > 0, "yes", "no")
    named, numbered = (logistic_cv(scoring=scoring).fit(X, y) for y in (names, target > 0))
    assert_allclose(named.scores_, numbered.scores_)
    assert named.score(X, list(names)) == pytest.approx(numbered.score(X, target > 0))
    if scoring == "neg_brier_score":
        assert named.score(X, names) == pytest.approx(-brier_score_loss(target > 0, named.predict_proba(X)[:, 1]))


@pytest.mark.parametrize("multi_class", ["multinomial", "ovr"])
def test_a_class_that_a_fold_lacks_neither_stops_the_search_nor_sways_it(multi_class):
    X, y = (part[:101] for part in load_iris(return_X_y=True))  # the last class has one row
    with pytest.warns(UserWarning, match="least populated"):
        folds = list(StratifiedKFold(3).split(X, y))
    model = logistic_cv(cv=folds, scoring="neg_log_loss", refit=False, multi_class=multi_class).fit(X, y)
    for (train, test), scores in zip(folds, model.scores_[:, 0], strict=True):
        for C, score in zip(model.Cs_, scores, strict=True):
            # A softmax over two classes splits the binary model's coefficients between them, which halves the penalty.
            halved = multi_class == "multinomial" and y[train].max() == 1
            alone = LogisticRegression(C=2 * C if halved else C, multi_class=multi_class).fit(X[train], y[train])
            chances = np.pad(alone.predict_proba(X[test]), [(0, 0), (0, 3 - len(alone.classes_))])
            assert score == pytest.approx(-log_loss(y[test], chances, labels=[0, 1, 2]), rel=1e-6)
    assert model.predict_proba(X[-1:])[0, 2] > 0.1
