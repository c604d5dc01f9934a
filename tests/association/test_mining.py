from itertools import combinations

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from fastml.association import association_rules, frequent_itemsets

BASKETS = st.lists(st.lists(st.sampled_from([*"abcde", 7, (2, 3)]), max_size=9), min_size=1, max_size=90)


def supports(baskets, least, longest):
    items = set().union(*baskets)
    sets = (frozenset(some) for size in range(1, longest + 1) for some in combinations(items, size))
    shares = {one: sum(one <= set(basket) for basket in baskets) / len(baskets) for one in sets}
    return {one: share for one, share in shares.items() if share >= least}


@settings(max_examples=80, derandomize=True, deadline=None, database=None)
@given(BASKETS, st.sampled_from([0.01, 0.2, 0.5]), st.sampled_from([0, 0.6, 1]), st.sampled_from([1, 2, 3, 7]))
def test_itemsets_and_rules_equal_enumeration(baskets, least, confidence, longest):
    expected, found = supports(baskets, least, longest), frequent_itemsets(baskets, least, max_length=longest)
    assert (dict(found), len(found)) == (expected, len(expected))
    rules = {}
    for whole, share in expected.items():
        for side in (frozenset(some) for size in range(1, len(whole)) for some in combinations(whole, size)):
            if share / expected[side] >= confidence - 1e-12:
                rules[side, whole - side] = (
                    share,
                    share / expected[side],
                    share / expected[side] / expected[whole - side],
                )
    mined = association_rules(found, min_confidence=confidence)
    assert len(mined) == len(rules)
    assert all(rule[2:] == pytest.approx(rules[rule[:2]]) for rule in mined)
    assert (np.diff(mined.lift) <= 0).all()


def test_every_form_of_table_gives_the_same_rules(rng):
    table, names = rng.random((300, 6)) < 0.6, list("abcdef")
    expected = set(association_rules([[names[at] for at in np.flatnonzero(row)] for row in table], min_confidence=0.6))
    frame = pd.DataFrame(table, columns=names)
    for form in (
        frame,
        frame.astype(int),
        frame.astype("boolean"),
        frame.astype("Sparse[bool]"),
        pl.from_numpy(table, names),
    ):
        assert set(association_rules(form, min_confidence=0.6)) == expected
    for form in (table, table.tolist(), table.astype(int).tolist(), sparse.csr_matrix(table)):
        assert len(association_rules(form, min_confidence=0.6)) == len(expected) > 20
    assert association_rules(frame, min_confidence=0.6, min_lift=1.05).to_frame()["lift"].min() >= 1.05


def test_a_support_on_the_boundary_counts():
    assert len(frequent_itemsets([["a"]] * 7 + [[]] * 93, 0.07)) == 1


def test_an_explosion_is_refused():
    with pytest.raises(ValueError, match="More than max_results=1,000,000 itemsets"):
        frequent_itemsets(np.ones((100, 200), bool))
    with pytest.raises(ValueError, match="More than max_results=5,000 rules"):
        association_rules(np.ones((3, 12), bool), max_results=5000)
    assert len(frequent_itemsets(np.ones((3, 12), bool), max_results=4095)) == 4095


@pytest.mark.parametrize(
    ("baskets", "message"),
    [
        (["tea,jam"], "Split a string"),
        ([["a", np.nan]], "None or NaN"),
        (np.array([[2, 0]]), "table > 0"),
        ([], "no baskets"),
    ],
)
def test_bad_baskets_are_named(baskets, message):
    with pytest.raises(ValueError, match=message):
        frequent_itemsets(baskets)


@pytest.mark.parametrize("lists", [[[1], [0], [0]], [[0], [0]], [(0, 1), (1, 0)]])
def test_lists_that_could_be_baskets_or_a_table_are_refused(lists):
    with pytest.raises(ValueError, match="baskets as sets"):
        frequent_itemsets(lists)
    assert dict(frequent_itemsets(list(map(set, lists))))[frozenset([0])] == np.mean([0 in one for one in lists])
    assert dict(frequent_itemsets(np.array(lists))).get(frozenset([0]), 0) == np.mean(lists, axis=0)[0]


@pytest.mark.parametrize("rows", [[[1, 0], [1, 1]], [[True, False], [True, False]], [[1, 0, 1], [1, 0, 0]]])
def test_lists_that_can_only_be_a_table_are_one(rows):
    assert dict(frequent_itemsets(rows)) == dict(frequent_itemsets(np.array(rows)))


@pytest.mark.parametrize("padding", [pd.NA, pd.NaT, np.float32("nan")], ids=repr)
def test_no_missing_value_is_an_item(padding):
    with pytest.raises(ValueError, match="padding"):
        frequent_itemsets([["tea", padding], ["tea", "jam"]])


@pytest.mark.parametrize("omitted", [0, 1, np.nan])
def test_a_sparse_frame_may_leave_out_any_value(omitted):
    table = pd.DataFrame({"tea": [1, 1, 0, 1], "jam": [0, 1, 0, 0]}).astype(pd.SparseDtype(float, omitted))
    assert frequent_itemsets(table).support.tolist() == [0.75, 0.25, 0.25]


def test_a_float32_threshold_counts_its_boundary():
    assert len(frequent_itemsets([["tea"]] + [["jam"]] * 9, np.float32(0.1))) == 2


@pytest.mark.parametrize("wider", [{"min_support": 0.25}, {"max_length": 3}])
def test_rules_cannot_ask_for_more_than_their_itemsets_hold(wider):
    sets = frequent_itemsets([["tea", "milk"], ["tea", "milk", "jam"], ["tea"], ["bread"]], 0.5, max_length=2)
    assert len(association_rules(sets, 0.4, max_length=2)) == 1
    with pytest.raises(ValueError, match="some rules would be missing"):
        association_rules(sets, **wider)
