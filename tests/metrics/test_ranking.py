import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.metrics import ndcg_score

from fastml.metrics import ndcg_at_k, precision_at_k, recall_at_k


@pytest.mark.parametrize("k", [1, 4, 12])
def test_every_form_of_the_truth_gives_the_definitions(k, rng):
    truth, scores = rng.random((30, 12)) < 0.3, rng.random((30, 12))
    truth[:, 0] |= ~truth.any(axis=1)
    lists = np.argsort(-scores)
    hits = np.take_along_axis(truth, lists[:, :k], axis=1).sum(axis=1)
    expected = hits.mean() / k, np.mean(hits / truth.sum(axis=1)), ndcg_score(truth, scores, k=k)
    pairs, order = np.argwhere(truth), rng.permutation(30)
    names = {"user": [f"u{user}" for user in pairs[:, 0]], "item": pairs[:, 1].astype(str)}
    for y_true, recommended, users in [
        (sparse.csr_array(truth), lists, None),
        ([set(np.flatnonzero(row)) for row in truth], lists.tolist(), None),
        (pd.DataFrame(names).groupby("user", sort=False)["item"].agg(list), pd.DataFrame(lists.astype(str)), None),
        (sparse.coo_array(truth), lists[order], order),
        (np.vstack([pairs, pairs[:9], [[99, 1]]]), lists[order], order),
        (pl.DataFrame(names), lists.astype(str), [f"u{user}" for user in range(30)]),
    ]:
        found = [metric(y_true, recommended, k, users=users) for metric in (precision_at_k, recall_at_k, ndcg_at_k)]
        assert_allclose(found, expected)


def test_short_lists_repeats_and_users_with_nothing_to_find():
    truth, lists = [["a", "b"], "c", [], ["a"]], [["b", "b", "a"], ["x", "c", None], ["a"], []]
    assert_allclose(precision_at_k(truth, lists, average=False), [2 / 3, 1 / 3, np.nan, 0])
    assert_allclose(precision_at_k(truth, lists, 10), 0.1)
    assert_allclose(recall_at_k(truth, lists, 2), 0.5)
    second = 1 / np.log2(3)
    assert_allclose(ndcg_at_k(truth, lists, average=False), [1.5 / (1 + second), second, np.nan, 0])


@pytest.mark.parametrize(
    ("arguments", "users", "message"),
    [
        (([[1], [2]], [[1]]), None, "2 rows for 1 lists.*pass users="),
        (([[1, 1]], [[1]]), [1, 2], "users has 2 ids for 1 lists"),
        (([[1, 1]], [[1]]), [2], "no relevant item"),
        (([[1, 1]], [[1]]), ["1"], "like '1' in users; got 1"),
        (([["1"]], [[1]]), None, "like '1' in y_true; got 1"),
        (([1], [1, 2]), None, r"For one user, pass \[items\]"),
        (({"a": [1]}, [[1]]), None, "got a dict"),
        ((np.eye(3), [[0], [1], [2]]), None, "Give it as a sparse matrix"),
        (([[1]], [[1]], 0), None, "k must be"),
    ],
)
def test_bad_input_is_named(arguments, users, message):
    with pytest.raises(ValueError, match=message):
        recall_at_k(*arguments, users=users)


@pytest.mark.parametrize("container", [pd.DataFrame, lambda rows: pd.DataFrame(rows).convert_dtypes(), pa.array])
@pytest.mark.parametrize("kind", [int, str])
def test_short_lists_keep_their_meaning_in_frames_and_in_arrow(container, kind):
    one, two, three = map(kind, (1, 2, 3))
    truth, lists = container([[one, two], [three, None]]), container([[one, None], [two, three]])
    assert_allclose(recall_at_k(truth, lists, average=False), [0.5, 1])
