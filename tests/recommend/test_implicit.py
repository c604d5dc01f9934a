import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import KFold

from fastml import GridSearchCV, ImplicitFilter
from fastml.metrics import ndcg_at_k, recall_at_k

TIGHT = {"alpha": 8, "confidence": 3, "tol": 0, "max_iter": 200, "random_state": 0}


def plays(rng, users, items, each):
    """Counts from five tastes, with popular items and busy users."""
    rates = np.exp(0.8 * rng.normal(size=(users, 5)) @ rng.normal(size=(5, items)) + rng.normal(size=items))
    return rng.poisson(rates / rates.sum(axis=1, keepdims=True) * each * rng.lognormal(0, 0.5, (users, 1)))


@pytest.fixture
def counts(rng):
    table = plays(rng, 70, 60, 12)
    table[np.arange(70), np.arange(70) % 60] += 1
    return table


def best_rows(counts, others, alpha, confidence):
    """The paper's closed form for one side, with every pair written out."""
    weights = np.where(counts > 0, confidence * counts, 1)
    systems = np.einsum("ui,ij,ik->ujk", weights, others, others) + alpha * np.eye(others.shape[1])
    return np.linalg.solve(systems, ((weights * (counts > 0)) @ others)[..., None])[..., 0]


@pytest.mark.parametrize(("dtype", "close"), [(np.int64, 1e-6), (np.float32, 1e-3)])
@pytest.mark.parametrize("confidence", [3, 0.6])
def test_the_fit_is_the_dense_solution(dtype, close, confidence, counts):
    model = ImplicitFilter(4, **TIGHT | {"confidence": confidence}).fit(sparse.csr_array(counts.astype(dtype)))
    P, Q = model.user_factors_, model.item_factors_
    assert P.dtype == Q.dtype == (np.float32 if dtype is np.float32 else np.float64)
    assert_allclose(P, best_rows(counts, Q, 8, confidence), atol=close)
    assert_allclose(Q, best_rows(counts.T, P, 8, confidence), atol=close)
    errors = np.where(counts > 0, confidence * counts, 1) * ((counts > 0) - P @ Q.T) ** 2
    assert_allclose(model.history_[-1], errors.sum() + 8 * ((P**2).sum() + (Q**2).sum()), 1e-5)
    assert np.diff(model.history_).max() < 1e-5 * model.history_[-1]
    assert model.n_iter_ == 200


def test_equal_weights_soft_threshold_the_singular_values(counts):
    left, values, right = np.linalg.svd(counts > 0, full_matrices=False)
    model = ImplicitFilter(20, **TIGHT | {"alpha": 4.5, "confidence": 1}).fit(sparse.csr_array(counts > 0))
    assert 2 < np.sum(values > 4.5) < 20
    assert_allclose(model.user_factors_ @ model.item_factors_.T, left * (values - 4.5).clip(0) @ right, atol=1e-3)


def recalls(table, rng):
    """Of the defaults and of the most popular items, with one item of each user held out."""
    table = sparse.csr_array(table)
    lengths = np.diff(table.indptr)
    users = np.flatnonzero(lengths > 1)
    held = table.indptr[users] + rng.integers(lengths[users])
    items = table.indices[held]
    table.data[held] = 0
    seen = (table > 0).toarray()
    popular = np.argpartition(np.where(seen[users], 1, -seen.sum(axis=0)), 10)[:, :10]
    lists = ImplicitFilter(random_state=0).fit(table).recommend(users)
    return recall_at_k(items, lists), recall_at_k(items, popular)


@pytest.mark.parametrize("kind", ["binary", "counts", "heavy tail"])
def test_the_defaults_beat_popularity(kind, rng):
    table = plays(rng, 600, 200, 25)
    tail = np.floor(table * (1 + rng.pareto(1, table.shape)))
    found, popular = recalls({"binary": table > 0, "counts": table, "heavy tail": tail}[kind], rng)
    assert found > 1.3 * popular


def test_the_defaults_beat_popularity_on_the_words_of_messages(data_folder, rng):
    messages = pd.read_csv(data_folder / "real/sms.tsv.gz", sep="\t", header=None, quoting=3)[1][:2500]
    found, popular = recalls(CountVectorizer(min_df=3, dtype=np.float32).fit_transform(messages), rng)
    assert found > 1.3 * popular


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_defaults_know_no_unit(unit, rng):
    table = sparse.csr_array(plays(rng, 150, 60, 12))
    plain, scaled = (ImplicitFilter(4, random_state=0).fit(X) for X in (table, unit * table))
    assert_allclose(scaled.alpha_, plain.alpha_)
    assert_allclose(
        scaled.item_factors_ @ scaled.user_factors_.T, plain.item_factors_ @ plain.user_factors_.T, atol=1e-6
    )


def test_events_totals_and_a_matrix_give_one_model(counts, rng):
    model, pairs = ImplicitFilter(4, random_state=0), np.argwhere(counts >= 0)
    expected = model.fit(sparse.coo_array(counts)).predict(pairs)
    assert_allclose(model.fit(pairs, counts.ravel()).predict(pairs), expected)
    events = rng.permutation(pairs.repeat(counts.ravel(), axis=0))
    for frame in (pd.DataFrame, pl.DataFrame):
        given, asked = (frame({"user": [f"u{u:02}" for u in X[:, 0]], "item": X[:, 1] - 5}) for X in (events, pairs))
        assert_allclose(model.fit(given).predict(asked), expected)
        assert_array_equal(model.recommend(given["user"][:3]), model.recommend(list(given["user"][:3])))


def test_the_callers_matrix_is_left_alone(counts):
    table = sparse.csr_array(counts.astype(float))
    table.data[:3] = 0
    before = table.copy()
    ImplicitFilter(2).fit(table)
    assert_array_equal(table.data, before.data)
    assert_array_equal(table.indices, before.indices)


@pytest.mark.parametrize("include_seen", [False, True])
def test_the_table_is_each_users_best_items(include_seen, counts, rng):
    model, users = ImplicitFilter(4, random_state=0).fit(sparse.csr_array(counts)), rng.integers(70, size=600)
    scores = np.where((counts > 0) & (not include_seen), -np.inf, model.user_factors_ @ model.item_factors_.T)[users]
    items, found = model.recommend(users, 7, return_scores=True, include_seen=include_seen)
    assert_array_equal(items, np.argsort(-scores)[:, :7])
    assert_allclose(found, -np.sort(-scores)[:, :7])
    assert_array_equal(model.recommend(users[0], 7, include_seen=include_seen), items[0])
    assert model.recommend([], 7).shape == (0, 7)


def test_a_user_with_few_items_left_gets_a_row_that_ends_in_none():
    model = ImplicitFilter(random_state=0).fit([("a", "x"), ("a", "y"), ("b", "y"), ("b", "z"), ("b", "x")])
    items, scores = model.recommend(["a", "b"], 2, return_scores=True)
    assert items.tolist() == [["z", None], [None, None]]
    assert np.isnan(scores).tolist() == [[False, True], [True, True]]
    assert model.recommend("a").tolist() == ["z"]


def test_a_new_user_gets_the_closed_form_and_an_idle_one_the_average(counts):
    model = ImplicitFilter(4, alpha=8, confidence=3).fit(sparse.csr_array(counts))
    model.add_user(-1, [5, 9, 5, 999, 11], [1, 2, 3, 4, 0])
    assert_allclose(
        model.user_factors_[:1], best_rows(np.bincount([5, 9], [4, 2], 60)[None], model.item_factors_, 8, 3)
    )
    assert set(range(60)) - set(model.recommend(-1, 60)) == {5, 9}
    model.add_user(3, [])
    assert_array_equal(model.recommend(3), np.argsort(-model.item_factors_ @ model.user_factors_.mean(axis=0))[:10])


def test_a_search_scores_the_lists_of_held_out_pairs(counts):
    pairs, folds = np.argwhere(counts), KFold(3, shuffle=True, random_state=0)
    search = GridSearchCV(ImplicitFilter(4, random_state=0), {"alpha": [1, 10]}, cv=folds).fit(pairs)
    train, test = (pairs[rows] for rows in next(folds.split(pairs)))
    model = ImplicitFilter(4, alpha=10, random_state=0).fit(train)
    expected = ndcg_at_k(test, model.recommend(model.users_), users=model.users_)
    assert_allclose(search.cv_results_["split0_test_score"][1], expected)
    assert_allclose(model.score(sparse.csr_array(counts)), expected)
    train, test = (pd.DataFrame(rows, columns=["user", "item"]).assign(plays=1) for rows in (train, test))
    assert_allclose(model.fit(train, "plays").score(test, "plays"), expected)


def test_an_enormous_count_is_fitted_in_float64(counts):
    table = counts.astype(np.float32)
    table[0, 0] = 1e8
    model = ImplicitFilter(4, **TIGHT).fit(sparse.csr_array(table))
    assert_allclose(model.predict([[0, 0]]), 1, 1e-6)
    assert_allclose(model.item_factors_, best_rows(table.T.astype(float), model.user_factors_, 8, 3), atol=1e-3)


PAIRS = [[1, 1], [1, 2], [2, 2]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.fit(PAIRS, [1, -2, 1]), "cannot be negative, but row 1 has -2"),
        (lambda model: model.fit(sparse.csr_array([[1, 0, 0], [0, 1, -3]])), "user 1 has -3 of item 2"),
        (lambda model: model.fit(sparse.csr_array([[1, np.nan]])), "NaN"),
        (lambda model: model.fit(PAIRS, [1, np.inf, 1]), "infinity"),
        (lambda model: model.fit(PAIRS, [0, 0, 0]), "All counts are zero"),
        (lambda model: model.fit(sparse.eye_array(2), [1, 1]), "y must be None"),
        (lambda model: model.fit(np.ones((4, 5))), "SciPy sparse matrix"),
        (lambda model: model.fit(PAIRS, [1, 1, 1e30]), "take logarithms"),
        (lambda model: model.set_params(alpha=100).fit(PAIRS), "shrinks all factors to zero.*under 3.24"),
        (lambda model: model.set_params(confidence=0).fit(PAIRS), "confidence"),
        (lambda model: model.fit(PAIRS).recommend([1, 7, 8]), "user 7 was not in the fit, nor were 1 more"),
        (lambda model: model.fit(PAIRS).recommend("1"), "were like 1 in the fit"),
        (lambda model: model.fit(PAIRS).recommend(sparse.eye_array(2)), "ids, not their rows"),
        (lambda model: model.fit(PAIRS).recommend(np.ones((2, 2))), "must be a vector"),
        (lambda model: model.fit(PAIRS).recommend([[1, 2]]), "must be a vector"),
        (lambda model: model.set_params(confidence=1e-30).fit(PAIRS), "lost in rounding"),
        (lambda model: model.fit(PAIRS).recommend(1, 0), "n must be"),
        (lambda model: model.fit(PAIRS).add_user(3, [1], [-1]), "cannot be negative"),
        (lambda model: model.fit(PAIRS).add_user(3, "tea"), "item ids must be a vector"),
        (lambda model: model.fit(PAIRS).score(PAIRS), "Score on held-out pairs"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(ImplicitFilter(2))


def test_users_come_in_any_vector_but_not_in_a_frame(counts):
    pairs = np.argwhere(counts).astype(str)
    model = ImplicitFilter(4, random_state=0).fit(pairs)
    for users in (pa.array(["3", "1"]), pa.chunked_array([["3"], ["1"]]), pl.Series(["3", "1"])):
        assert_array_equal(model.recommend(users), model.recommend(["3", "1"]))
    with pytest.raises(ValueError, match="must be a vector"):
        model.recommend(pd.DataFrame({"7": ["3", "1"]}))  # which iterates over its columns' names


def test_a_new_users_dict_gives_the_counts(counts):
    model = ImplicitFilter(4, **TIGHT).fit(sparse.csr_array(counts)).add_user(70, {5: 9, 2: 1})
    own = np.bincount([5, 2], [9, 1], 60)[None]
    assert_allclose(model.user_factors_[70:], best_rows(own, model.item_factors_, 8, 3), atol=1e-6)


def test_a_fold_of_a_matrixs_rows_is_not_scored_as_other_users(counts):
    model = ImplicitFilter(4, random_state=0).fit(sparse.csr_array(counts[20:]))
    with pytest.raises(ValueError, match="a row for each of the 50 users"):
        model.score(sparse.csr_array(counts[:20]))
