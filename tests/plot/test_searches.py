import numpy as np
import pytest
from matplotlib.figure import Figure

from fastml import plot


def results(candidates, means):
    return {"params": candidates, "mean_test_score": np.array(means), "std_test_score": np.zeros(len(means))}


GRID = results([{"C": C, "$^_$": kind} for C in (100, 0.01) for kind in ("$\\a$", None)], [0.4, 0.9, np.nan, 0.2])


def drawn(*args, **options):
    ax = plot.search_scores(*args, ax=Figure().subplots(), **options)
    ax.figure.draw_without_rendering()  # which fails if a name is read as a formula
    return ax


def test_one_parameter_shows_the_best_at_each_value():
    ax = drawn(GRID, "C")
    assert np.array(ax.lines[0].get_data(), float).tolist() == [[0.01, 100], [0.2, 0.9]]
    assert ax.get_xscale() == "log"
    assert ax.lines[-1].get_xydata().tolist() == [[100, 0.9]]


def test_two_parameters_make_a_map():
    ax = drawn(GRID)
    np.testing.assert_array_equal(ax.images[0].get_array().filled(np.nan), [[np.nan, 0.4], [0.2, 0.9]])
    assert [label.get_text() for label in ax.get_yticklabels()] == ["$\\a$", "None"]
    assert ax.lines[-1].get_xydata().tolist() == [[1, 1]]


def test_random_candidates_are_points():
    ax = drawn(results([{"a": a, "b": -a} for a in (1, 2, 3)], [0.1, 0.3, 0.2]))
    assert ax.collections[0].get_offsets().tolist() == [[1, -1], [2, -2], [3, -3]]


@pytest.mark.parametrize("options", [{"parameters": "gamma"}, {"score": "f1"}])
def test_unknown_names(options):
    with pytest.raises(ValueError, match="must"):
        drawn(GRID, **options)
