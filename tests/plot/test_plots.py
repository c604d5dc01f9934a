import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import fastml
from fastml import diagnostics, plot

NASTY = r"_$\nonsense{$"  # as a formula it would fail to draw, and a legend would skip it


@pytest.fixture
def ax():
    axes = Figure().subplots()
    yield axes
    axes.figure.draw_without_rendering()


@pytest.fixture
def rows(rng):
    X = pd.DataFrame(rng.normal(size=(80, 2)), columns=[NASTY, "b"])
    return X, np.where(X["b"] + rng.normal(size=80) / 2 > 0, NASTY, "no")


def test_the_boundary_rings_the_support_vectors_and_keeps_names_as_text(rows, ax):
    model = fastml.SVC().fit(*rows)
    assert plot.decision_boundary(model, *rows, ax=ax) is ax
    assert_array_equal(ax.collections[-1].get_offsets(), model.support_vectors_)
    assert [ax.get_xlabel(), ax.get_legend().get_texts()[0].get_text()] == [NASTY, NASTY]
    border = pd.DataFrame(ax.collections[1].get_paths()[1].vertices, columns=rows[0].columns)
    assert np.median(abs(model.decision_function(border))) < 1e-3


def test_density_contours_ring_the_anomalies(rows, ax):
    model = fastml.GaussianAnomalyDetector(contamination=0.1).fit(rows[0])
    assert_array_equal(
        plot.density_contours(model, rows[0], ax=ax).collections[-1].get_offsets(), rows[0][model.predict(rows[0]) < 0]
    )


def test_the_descent_path_is_the_textbooks(rows, ax):
    X, y = rows[0][[NASTY]], rows[0]["b"].to_numpy() + 3
    plot.cost_contours(fastml.LinearRegression(solver="gd", learning_rate=0.1, max_iter=5), X, y, ax=ax)
    Z, path = np.column_stack([np.ones(80), X]), [np.zeros(2)]
    for _ in range(5):
        path.append(path[-1] - 0.1 * Z.T @ (Z @ path[-1] - y) / 80)
    assert_allclose(ax.lines[0].get_xydata(), path)


def test_centroid_paths_run_from_the_start_to_the_centres(rows, ax):
    model = fastml.KMeans(2, init=[[0, 0], [0, 1]])
    paths = np.array([line.get_xydata() for line in plot.centroid_paths(model, rows[0], ax=ax).lines])
    assert_allclose([paths[:, 0], paths[:, -1]], [model.init, model.fit(rows[0]).cluster_centers_])


def test_curves_show_the_mean_errors_and_any_settings(rows, ax):
    found = diagnostics.diagnose(fastml.SVC(), *rows, param_name="class_weight", param_range=[None, {NASTY: 2}])
    assert_allclose(
        plot.validation_curve(found, ax=ax).lines[1].get_ydata(), found.validation_curve.validation.mean(axis=1)
    )
    assert_allclose(plot.learning_curve(found).lines[0].get_xdata(), [7, 13, 26, 45, 64])


def test_a_history_is_drawn_or_its_absence_named(rows, ax):
    model = fastml.GaussianMixture(2, random_state=0).fit(rows[0])
    assert_allclose(plot.cost_history(model, ax=ax).lines[0].get_ydata(), model.lower_bounds_)
    assert ax.get_ylabel() == "log-likelihood"
    with pytest.raises(ValueError, match="solved directly"):
        plot.cost_history(fastml.Ridge().fit([[0], [1]], [0, 1]))


def test_images_are_laid_out_by_rows(ax):
    picture = plot.image_grid([[1, 2], [4, 0], [3, 3]], (1, 2), ax=ax).images[0].get_array().filled(9)
    assert_array_equal(picture, [[0.5, 1, 9, 1, 0], [9] * 5, [1, 1, 9, 9, 9]])
