import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.model_selection import KFold, cross_val_score

from fastml import CollaborativeFilter


@pytest.fixture
def ratings(rng):
    """Rank 3 and noise of 0.3, of which a third is seen."""
    table = 3 + rng.normal(size=(120, 3)) @ rng.normal(size=(3, 80)) / 2 + rng.normal(size=80) / 2
    pairs = np.argwhere(rng.random(table.shape) < 1 / 3)
    return pairs, table[*pairs.T] + 0.3 * rng.normal(size=len(pairs))


def test_the_penalty_is_the_nuclear_norm(rng):
    """On a full matrix, the factors' product soft-thresholds the singular values of what the biases leave."""
    table = rng.normal(size=(30, 4)) @ rng.normal(size=(4, 20)) + rng.normal(size=(30, 20))
    model = CollaborativeFilter(12, alpha=7, tol=1e-15, max_iter=5000, random_state=0).fit(sparse.csr_array(table))
    rest = table - model.mean_ - model.user_bias_[:, None] - model.item_bias_
    left, values, right = np.linalg.svd(rest, full_matrices=False)
    product = model.user_factors_ @ model.item_factors_.T
    assert 4 <= np.sum(values > 7) < 12
    assert_allclose(product, left * (values - 7).clip(0) @ right, atol=1e-5)
    assert_allclose((rest - product).sum(axis=0), 10 * model.item_bias_, atol=1e-4)
    biases = 10 * (model.user_bias_ @ model.user_bias_ + model.item_bias_ @ model.item_bias_)
    assert_allclose(model.history_[-1], ((rest - product) ** 2).sum() + 14 * np.linalg.norm(product, "nuc") + biases)
    assert np.diff(model.history_).max() < 1e-9


@pytest.mark.parametrize("unit", [1, 1e-4, 1e4])
def test_the_defaults_come_near_the_noise_in_any_unit(unit, ratings):
    X, y = ratings
    folds, scoring = KFold(10, shuffle=True, random_state=0), "neg_root_mean_squared_error"
    assert (
        -cross_val_score(CollaborativeFilter(random_state=0), X, unit * y, cv=folds, scoring=scoring).mean()
        < 0.45 * unit
    )


def test_ids_of_any_kind_and_a_sparse_matrix_give_one_model(ratings):
    X, y = ratings
    expected = CollaborativeFilter(random_state=0).fit(X, y).predict(X)
    columns = {"user": [f"u{user:03}" for user in X[:, 0]], "item": 2**60 + X[:, 1]}
    pairs = list(zip(*columns.values(), strict=True))
    for given in (pd.DataFrame(columns), pd.DataFrame(columns).astype("category"), pl.DataFrame(columns), pairs):
        assert_allclose(CollaborativeFilter(random_state=0).fit(given, y).predict(given), expected)
    assert_allclose(CollaborativeFilter(random_state=0).fit(sparse.coo_array((y, X.T))).predict(X), expected)


def test_whole_weights_equal_repeated_ratings(ratings, rng):
    (X, y), model = ratings, CollaborativeFilter(3, alpha=2, tol=1e-12, random_state=0)
    weights = rng.integers(3, size=len(y))
    assert_allclose(
        model.fit(X, y, weights).predict(X), model.fit(X.repeat(weights, 0), y.repeat(weights)).predict(X), 1e-4
    )


def test_unknown_ids_get_the_known_baseline(ratings):
    model = CollaborativeFilter(random_state=0).fit(*ratings)
    assert_allclose(
        model.predict([[999, 5], [7, 999], [999, 999]]) - model.mean_, [model.item_bias_[5], model.user_bias_[7], 0]
    )
    assert_array_equal(model.recommend(999, 5), np.argsort(-model.item_bias_)[:5])


def test_recommendations_are_the_best_unrated_and_two_ratings_do_not_top_them(ratings):
    X, y = ratings
    model = CollaborativeFilter(clip=False, random_state=0).fit([*X, (0, 80), (1, 80)], [*y, 5, 5])
    unrated = np.setdiff1d(np.arange(81), X[X[:, 0] == 9, 1])
    expected = unrated[np.argsort(-model.predict([(9, item) for item in unrated]))]
    assert_array_equal(model.recommend(9, 1000), expected)
    assert_array_equal(model.recommend(9, 3), expected[:3])
    assert np.mean([model.recommend(user, 1) == 80 for user in range(120)]) < 0.05  # those most like its two raters


def test_many_users_get_what_each_would_alone(ratings, rng):
    X, y = ratings
    order, users = rng.permutation(len(y)), [*range(119, -1, -1), 999, 7]
    model = CollaborativeFilter(random_state=0).fit(X[order], y[order])
    table, scores = model.recommend(users, 5, return_scores=True)
    assert_array_equal(table, [model.recommend(user=user, n=5) for user in users])
    assert_allclose(scores.ravel(), model.predict(np.column_stack([np.repeat(users, 5), table.ravel()])))


def test_a_tuple_is_one_user_where_the_ids_are_tuples():
    pairs = pd.DataFrame({"user": [("uk", 1), ("uk", 1), ("us", 1)], "item": [1, 2, 3]})
    model = CollaborativeFilter(random_state=0).fit(pairs, [1, 2, 3])
    assert model.recommend(("uk", 1)).tolist() == [3]
    assert model.recommend([("uk", 1)], 1).tolist() == [[3]]


def test_a_new_user_with_a_known_users_ratings_is_that_user(ratings):
    X, y = ratings
    model, own = CollaborativeFilter(tol=1e-12, max_iter=2000, random_state=0).fit(X, y), X[:, 0] == 9
    before = model.recommend(10)
    for user in (-5, 500, 9):
        model.add_user(user, [*X[own, 1], 999], [*y[own], 1])
        assert_array_equal(model.recommend(user), model.recommend(9))
        assert_allclose(model.predict([[user, 3]]), model.predict([[9, 3]]), atol=1e-4)
    assert_array_equal(model.recommend(10), before)


def test_an_items_twin_is_the_most_similar(ratings):
    X, y = ratings
    twin = X[:, 1] == 4
    model = CollaborativeFilter(random_state=0).fit([*X, *X[twin] + [0, 100]], [*y, *y[twin]])
    items, cosines = model.similar_items(4, 2, return_scores=True)
    assert items[0] == 104
    assert_allclose(cosines[0], 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.fit([["a", 1], [None, 2]], [1, 2]), "user ids hold NoneType, str"),
        (lambda model: model.fit([[1, np.nan]], [1]), "item id in row 0 is missing"),
        (lambda model: model.fit(np.ones((4, 5))), "SciPy sparse matrix"),
        (lambda model: model.fit([[1, 1]], [np.nan]), "y contains NaN"),
        (lambda model: model.fit([[1, 1], [1, 3]], [3, 4]).predict([["1", 1]]), "were like 1 in the fit; got '1'"),
        (lambda model: model.fit([[1, 1], [1, 3]], [3, 4]).similar_items(2), "2 was not in the fit"),
        (lambda model: model.fit([[1, 1], [2, 3]], [1, 1]), "All ratings are equal to 1.*use ImplicitFilter"),
        (lambda model: model.fit(sparse.csr_array(np.eye(3, dtype=bool))), "All ratings are equal"),
        (lambda model: model.fit([[1, 1], [2, 3], [2, 1]], [1, 1, 5], [1, 1, 0]), "All ratings are equal"),
        (lambda model: model.fit([[1, 1], [2, 3]], [1e-170, 2e-170]), "too small"),
        (lambda model: model.fit([[1, 1], [2, 3]], [1e170, 2e170]), "too large"),
        (lambda model: model.fit([[1, 1], [1, 1], [2, 3]], [1, 3, 2]).similar_items(1), "are all zero"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(CollaborativeFilter())


def test_repeated_pairs_do_not_talk_the_penalty_down(ratings):
    (X, y), model = ratings, CollaborativeFilter(random_state=0)
    assert np.std(model.fit(np.tile(X[::2], (3, 1)), np.tile(y[::2], 3)).predict(X[1::2]) - y[1::2]) < 0.8
    assert model.alpha_ > 1


@pytest.mark.parametrize("first", [2**60, 2**63])
def test_hashes_stay_distinct(first, ratings):
    X, y = ratings
    expected = CollaborativeFilter(random_state=0).fit(X, y).recommend(7)
    model = CollaborativeFilter(random_state=0).fit(X.astype("u8") + np.array([first, 0], "u8"), y)
    for user in (5, -5):
        assert_array_equal(model.add_user(user, [], []).recommend(first + 7), expected)


def test_weights_equal_repeats_under_the_automatic_penalty(ratings, rng):
    (X, y), weights = ratings, rng.integers(5, size=len(ratings[1]))
    weighted = CollaborativeFilter(random_state=0).fit(X, y, weights)
    repeated = CollaborativeFilter(random_state=0).fit(X.repeat(weights, 0), y.repeat(weights))
    assert_allclose(repeated.alpha_, weighted.alpha_)
    assert_allclose(repeated.predict(X), weighted.predict(X), 1e-6)


def test_the_cost_counts_each_repeat_of_a_pair(ratings):
    X, y = ratings
    twice = CollaborativeFilter(random_state=0).fit(np.tile(X, (2, 1)), np.append(y - 1, y + 1))
    assert_allclose(twice.history_, CollaborativeFilter(random_state=0).fit(X, y, 2).history_ + 2 * len(y))
