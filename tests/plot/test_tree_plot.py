import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import fastml
from fastml import plot


def test_names_stay_text_and_children_lie_below_their_parent():
    X = pd.DataFrame({r"$\bad{$": [1.7e9, 1.7e9 + 1, 1.7e9 + 2]})
    model = fastml.DecisionTreeClassifier().fit(X, ["_a", "_a", r"$\oops$"])
    ax = plot.decision_tree(model, ax=Figure().subplots())
    ax.figure.savefig(io.BytesIO())
    assert [text.get_text().splitlines() for text in ax.texts] == [
        [r"$\bad{$ ≤ 1700000001.5", "_a (67%)", "3 rows"],
        ["_a (100%)", "2 rows"],
        [r"$\oops$ (100%)", "1 row"],
    ]
    assert [text.get_position() for text in ax.texts] == [(0.5, 0), (0, 1), (1, 1)]


def test_a_deep_tree_is_cut_off_and_a_forest_is_refused():
    X = np.arange(64.0)[:, None]
    forest = fastml.RandomForestRegressor(1, bootstrap=False).fit(X, X[:, 0])
    texts = [text.get_text() for text in plot.decision_tree(forest[0], max_depth=1, ax=Figure().subplots()).texts]
    assert texts == ["x0 ≤ 31.5\n31.5\n64 rows", "…\n15.5\n32 rows", "…\n47.5\n32 rows"]
    with pytest.raises(ValueError, match="one of its estimators_"):
        plot.decision_tree(forest)
