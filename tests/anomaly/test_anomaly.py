import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.io import loadmat
from sklearn.metrics import f1_score

from fastml import GaussianAnomalyDetector


@pytest.mark.parametrize("kind", ["diag", "full"])
def test_densities_and_distances_are_the_gaussians(kind, rng):
    X = rng.normal(size=(200, 5)) @ rng.normal(size=(5, 5))
    covariance = np.cov(X.T, bias=True) * (1 if kind == "full" else np.eye(5))
    model, gaps = GaussianAnomalyDetector(kind).fit(X), X - X.mean(axis=0)
    assert_allclose(model.score_samples(X), stats.multivariate_normal.logpdf(gaps, cov=covariance), rtol=1e-6)
    assert_allclose(model.mahalanobis(X), (gaps @ np.linalg.inv(covariance) * gaps).sum(axis=1), rtol=1e-6)


@pytest.mark.parametrize(
    ("kind", "n", "d", "shared"),
    [("diag", 2000, 1, 0), ("diag", 2000, 30, 0), ("diag", 2000, 30, 3), ("full", 60, 20, 3)],
)
def test_the_automatic_threshold_flags_few_normal_rows(kind, n, d, shared, rng):
    X = rng.normal(size=(n + 100_000, d)) + shared * rng.normal(size=(n + 100_000, 1))
    assert 1e-5 < np.mean(GaussianAnomalyDetector(kind).fit(X[:n]).predict(X[n:]) == -1) < 1e-2


@pytest.mark.parametrize("kind", ["diag", "full"])
def test_units_and_constant_or_redundant_columns_do_not_matter(kind, rng):
    def table(Z, flag):
        return np.column_stack([1.7e9 + 1e3 * Z[:, 0], 1e-9 * Z[:, 1], 2 * Z[:, 1], flag + 0 * Z[:, 0]])

    model = GaussianAnomalyDetector(kind).fit(table(rng.normal(size=(500, 2)), 0))
    assert_array_equal(
        model.predict(table(np.array([[1, 1], [9, 0], [0, 9], [0, 0]]), [0, 0, 0, 1e-9])), [1, -1, -1, -1]
    )


def test_contamination_is_the_share_flagged(rng):
    assert np.sum(GaussianAnomalyDetector(contamination=0.05).fit_predict(rng.normal(size=(400, 2))) == -1) == 20


@pytest.mark.parametrize("seed", range(5))
def test_the_chosen_threshold_beats_or_ties_every_other(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(80, 1)).round(1)  # with ties
    y = abs(X[:, 0]) + rng.normal(size=80) / 2 > 1.5
    model = GaussianAnomalyDetector().fit(X)
    best = max(f1_score(y, model.score_samples(X) <= level) for level in model.score_samples(X))
    for labels in (y, y.astype(int), np.where(y, -1, 1)):
        assert_allclose([model.select_threshold(X, labels).f1_, f1_score(y, model.predict(X) == -1)], best)


def test_unclear_labels_and_too_few_rows_are_named(rng):
    X = rng.normal(size=(4, 5))
    with pytest.raises(ValueError, match="both anomalies and normal rows"):
        GaussianAnomalyDetector().fit(X).select_threshold(X, [1, 1, 1, 1])
    with pytest.raises(ValueError, match=r"at least 7 rows.*'diag'"):
        GaussianAnomalyDetector("full").fit(X)


@pytest.mark.parametrize(("name", "f1"), [("ex8data1", 0.875), ("ex8data2", 0.75)])
def test_the_courses_exact_f1(name, f1, data_folder):
    data = loadmat(data_folder / f"course/{name}.mat")
    assert_allclose(
        GaussianAnomalyDetector().fit(data["X"]).select_threshold(data["Xval"], data["yval"].ravel()).f1_, f1
    )
