import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.linalg import fractional_matrix_power
from scipy.special import expit
from statsmodels.genmod import families

import fastml
from fastml import GeneralizedLinearModel, LinearRegression, LogisticRegression

pytestmark = pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ModelWarning")

N = 150
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(N, 3)) * (RANDOM.random((N, 3)) < 0.8) + [0, 0, 2]
Z = sm.add_constant(X)
GROUPS = RANDOM.integers(12, size=N)
WEIGHTS = RANDOM.integers(4, size=N)
OFFSET = RANDOM.random(N) / 10
MEAN = np.exp(1 + X @ [0.2, -0.1, 0.05])
COUNTS = RANDOM.poisson(RANDOM.gamma(2, MEAN / 2))
AMOUNTS = RANDOM.gamma(5, MEAN / 5)
LABELS = (X + RANDOM.gumbel(size=(N, 3)) - [0, 0, 2]).argmax(axis=1)
KINDS = ["HC0", "HC1", "HC2", "HC3", "cluster"]
FAMILIES = {
    "poisson": ({"family": "poisson"}, families.Poisson(), COUNTS),
    "bernoulli": ({"family": "bernoulli"}, families.Binomial(), expit(np.log(AMOUNTS) - 1)),
    "gamma": ({"family": "gamma"}, families.Gamma(families.links.Log()), AMOUNTS),
    "gamma, inverse": ({"family": "gamma", "link": "inverse"}, families.Gamma(), AMOUNTS),
    "gamma, identity": ({"family": "gamma", "link": "identity"}, families.Gamma(families.links.Identity()), AMOUNTS),
    "gaussian, log": ({"link": "log"}, families.Gaussian(families.links.Log()), AMOUNTS),
    "tweedie": ({"family": "tweedie"}, families.Tweedie(var_power=1.5), COUNTS),
    "negative binomial": (
        {"family": "negative_binomial", "overdispersion": 0.4},
        families.NegativeBinomial(alpha=0.4),
        COUNTS,
    ),
}


def robust(model, kind, X, y, groups=GROUPS, **vectors):
    return model.fit(X, y, **vectors).summary(
        cov_type=kind, X=X, y=y, groups=groups if kind == "cluster" else None, **vectors
    )


def peer_options(kind):
    return {"cov_type": kind} | ({"cov_kwds": {"groups": GROUPS}} if kind == "cluster" else {})


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("kind", KINDS)
def test_least_squares_agrees_with_statsmodels(kind, intercept, storage):
    Y = np.column_stack([COUNTS, AMOUNTS])
    model = LinearRegression(fit_intercept=intercept).fit(storage(X), Y)
    summary = model.summary(0.9, 1, cov_type=kind, X=storage(X), y=Y, groups=GROUPS if kind == "cluster" else None)
    expected = sm.OLS(AMOUNTS, Z if intercept else X).fit(use_t=True, **peer_options(kind))
    assert_allclose(summary.standard_errors, expected.bse, rtol=1e-10)
    assert_allclose(summary.p_values, expected.pvalues, rtol=1e-8)
    assert_allclose(summary.intervals, expected.conf_int(0.1), rtol=1e-8)


@pytest.mark.parametrize("kind", ["HC0", "cluster"])
@pytest.mark.parametrize("name", FAMILIES)
def test_generalised_models_agree_with_statsmodels(name, kind):
    params, family, y = FAMILIES[name]
    summary = robust(GeneralizedLinearModel(**params), kind, X, y, offset=OFFSET)
    expected = sm.GLM(y, Z, family, offset=OFFSET).fit(tol=1e-12, tol_criterion="params", **peer_options(kind))
    assert_allclose(summary.coefficients, expected.params, rtol=1e-6)
    assert_allclose(summary.standard_errors, expected.bse, rtol=1e-6)


@pytest.mark.parametrize("kind", ["HC1", "HC2", "HC3"])
@pytest.mark.parametrize("name", ["poisson", "gamma"])
def test_the_corrections_are_the_textbook_s_with_variance_weights(name, kind):
    """statsmodels' GLM gives HC0 for all three, so they are made from its gradients, Hessian and leverages."""
    params, family, y = FAMILIES[name]
    weights = WEIGHTS + 0.5
    peer = sm.GLM(y, Z, family, var_weights=weights).fit(tol=1e-12, tol_criterion="params")
    freedom = 1 - peer.get_hat_matrix_diag(observed=False)
    factors = {"HC1": N / (N - 4), "HC2": 1 / freedom, "HC3": 1 / freedom**2}[kind]
    influences = np.linalg.solve(peer.model.hessian(peer.params), peer.model.score_obs(peer.params).T)
    summary = robust(GeneralizedLinearModel(**params, weight_type="variance"), kind, X, y, sample_weight=weights)
    assert_allclose(summary.standard_errors, np.sqrt((factors * influences**2).sum(axis=1)), rtol=1e-6)


@pytest.mark.parametrize("kind", ["HC0", "cluster"])
@pytest.mark.parametrize("classes", [2, 3])
def test_logistic_regression_agrees_with_statsmodels(classes, kind):
    y = LABELS % classes
    summary = robust(LogisticRegression(C=np.inf), kind, X, np.array(["a", "b", "c"])[y])
    expected = (sm.Logit if classes == 2 else sm.MNLogit)(y, Z).fit(disp=False, **peer_options(kind))
    assert_allclose(summary.standard_errors, np.ravel(expected.bse, "F"), rtol=1e-6)


@pytest.mark.parametrize(("kind", "power"), [("HC2", -0.5), ("HC3", -1)])
def test_a_softmax_has_a_matrix_for_each_leverage(kind, power):
    model = LogisticRegression(C=np.inf)
    summary = robust(model, kind, X, LABELS)
    chances = model.predict_proba(X)[:, 1:]
    designs = [np.kron(np.eye(2), z) for z in Z]
    curvatures = [np.diag(p) - np.outer(p, p) for p in chances]
    bread = np.linalg.inv(sum(D.T @ C @ D for D, C in zip(designs, curvatures, strict=True)))
    influences = [
        bread @ D.T @ fractional_matrix_power(np.eye(2) - C @ D @ bread @ D.T, power) @ residual
        for D, C, residual in zip(designs, curvatures, chances - np.eye(3)[LABELS, 1:], strict=True)
    ]
    assert_allclose(summary.standard_errors, np.linalg.norm(influences, axis=0), rtol=1e-7)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("model", "y"),
    [(LinearRegression(), AMOUNTS), (LogisticRegression(C=np.inf), LABELS), (GeneralizedLinearModel("gamma"), AMOUNTS)],
    ids=["least squares", "softmax", "gamma"],
)
def test_weights_are_repeated_rows_in_any_storage_and_units(model, y, kind):
    weights = WEIGHTS * (GROUPS != 3)  # so one cluster is absent
    rows = np.arange(N).repeat(weights)
    expected = robust(model, kind, X[rows], y[rows], GROUPS[rows]).standard_errors
    assert_allclose(robust(model, kind, sparse.csr_array(X), y, sample_weight=weights).standard_errors, expected, 1e-6)
    units = np.array([1e-6, 1, 1e6])
    moved = robust(model, kind, X * units + [0, 1e7, 0], y, sample_weight=weights).standard_errors
    assert_allclose(moved.reshape(-1, 4)[:, 1:] * units, expected.reshape(-1, 4)[:, 1:], rtol=1e-6)


@pytest.mark.parametrize("y", [LABELS % 2, LABELS])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_clusters_of_one_sparse_row_give_hc1(y, dtype):
    model = LogisticRegression(C=np.inf)
    with fastml.config(backend="checked"):
        found = robust(model, "cluster", sparse.csr_array(X.astype(dtype)), y, np.arange(N))
        expected = robust(model, "cluster", X.astype(dtype), y, np.arange(N))
    assert_allclose(found.standard_errors, expected.standard_errors, rtol=1e-6)
    assert_allclose(found.standard_errors, robust(model, "HC1", X, y).standard_errors, rtol=1e-6)


def test_class_weights_count_as_sample_weights():
    y = LABELS % 2
    found = robust(LogisticRegression(C=np.inf, class_weight={0: 1, 1: 3}), "HC3", X, y)
    expected = robust(LogisticRegression(C=np.inf), "HC3", X, y, sample_weight=1 + 2 * y)
    assert_allclose(found.standard_errors, expected.standard_errors)


def test_a_row_with_a_parameter_to_itself_adds_nothing():
    own = np.column_stack([X, np.arange(N) == 0])
    found = robust(LinearRegression(), "HC3", own, AMOUNTS).standard_errors
    assert_allclose(found[:4], sm.OLS(AMOUNTS[1:], Z[1:]).fit(cov_type="HC3").bse)


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("groups", ["region", "kind"])
def test_a_pipeline_takes_the_raw_frame_and_names(groups, library):
    kinds = np.array(["car", "bus", "van"])[LABELS]
    regions = [f"region {group}" for group in GROUPS]
    frame = library.DataFrame({"age": X[:, 0], "kind": kinds, "claims": COUNTS, "w": WEIGHTS + 1, "o": OFFSET})
    encoder = fastml.ColumnTransformer(
        [("levels", fastml.OneHotEncoder(drop="first"), ["kind"])], remainder="passthrough"
    )
    model = fastml.Pipeline([("encode", encoder), ("glm", GeneralizedLinearModel("poisson"))])
    model.fit(frame, "claims", glm__sample_weight="w", glm__offset="o")
    frame = frame.assign(region=regions) if library is pd else frame.with_columns(region=pl.Series(regions))
    frame = frame if groups == "region" else frame[["age", "kind", "claims", "w", "o"]]
    summary = model.summary(cov_type="cluster", X=frame, y="claims", sample_weight="w", offset="o", groups=groups)

    encoded = np.column_stack([kinds == "car", kinds == "van", X[:, 0]])
    clusters = GROUPS if groups == "region" else LABELS
    expected = robust(model[-1], "cluster", encoded, COUNTS, clusters, sample_weight=WEIGHTS + 1, offset=OFFSET)
    table = summary.to_frame()
    assert list(table.index) == ["intercept", "kind_car", "kind_van", "age"]
    figures = (
        expected.coefficients,
        expected.standard_errors,
        expected.statistics,
        expected.p_values,
        expected.intervals,
    )
    assert_allclose(table.drop(columns="status"), np.column_stack(figures), rtol=1e-6)
    assert f"clustered in {clusters.max() + 1} groups" in str(summary)


def test_a_model_takes_names_too():
    frame = pd.DataFrame(X, columns=list("abc")).assign(y=AMOUNTS)
    model = LinearRegression().fit(frame, "y")
    found = model.summary(cov_type="cluster", X=frame.assign(g=pd.Categorical(GROUPS.astype(str))), y="y", groups="g")
    assert_allclose(found.standard_errors, sm.OLS(AMOUNTS, Z).fit(**peer_options("cluster")).bse)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"cov_type": "HC4"}, "cov_type must be"),
        ({"cov_type": "HC0"}, "groups are for cov_type='cluster'"),
        ({"groups": None}, "needs groups"),
        ({"X": None}, "needs the X and y"),
        ({"groups": ["one"] * N}, "at least two clusters"),
        ({"groups": GROUPS[1:]}, "one entry for each of X's 150 rows"),
        ({"groups": [*"ab", None, *"c" * (N - 3)]}, "missing value in row 2"),
        ({"y": -COUNTS}, "every y >= 0"),
        ({"y": COUNTS[::-1]}, "data of the fit.*loss"),
        ({"offset": None}, "data of the fit.*loss"),
        ({"sample_weight": 2}, "had 150 observations, but these make 300"),
        ({"X": X[:, ::-1]}, "data of the fit"),
        ({"X": X[:, :2]}, "features"),
        ({"X": np.where(X == 0, np.nan, X)}, "NaN"),
        ({"dispersion": "deviance"}, "dispersion must be"),
    ],
)
def test_bad_input_is_named(changes, message):
    model = GeneralizedLinearModel("poisson").fit(X, COUNTS, offset=OFFSET)
    with pytest.raises(ValueError, match=message):
        model.summary(**{"cov_type": "cluster", "X": X, "y": COUNTS, "offset": OFFSET, "groups": GROUPS} | changes)


@pytest.mark.parametrize("groups", [GROUPS[:, None], pd.DataFrame({"firm": GROUPS.astype(str)}), pl.DataFrame(GROUPS)])
def test_groups_may_be_a_table_of_one_column(groups):
    summary = LinearRegression().fit(X, AMOUNTS).summary(cov_type="cluster", X=X, y=AMOUNTS, groups=groups)
    expected = sm.OLS(AMOUNTS, Z).fit(cov_type="cluster", cov_kwds={"groups": GROUPS})
    assert_allclose(summary.standard_errors, expected.bse, 1e-9)
