import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.compose import ColumnTransformer, make_column_transformer
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler

from fastml import GaussianNB, LinearRegression, LogisticRegression, MeanNormalizer, Ridge
from fastml.diagnostics import ablation, error_analysis

NASTY = "<script>$x_$</script>"


def test_a_classifiers_errors(rng):
    X = rng.normal(size=(300, 2))
    y, groups = np.array(["a", NASTY, "c"])[np.digitize(X[:, 0] + rng.normal(size=300), [-1, 1])], X[:, 1] > 0
    model = LogisticRegression().fit(X, y)
    found, wrong = error_analysis(model, X, y, groups=groups, n=3), model.predict(X) != y
    matrix, logs = confusion_matrix(y, model.predict(X)) * (1 - np.eye(3)), model.predict_log_proba(X)
    assert [one.rows for one in found.confusions] == np.sort(matrix.ravel())[:-4:-1].tolist()
    regrets = logs.max(axis=1) - logs[np.arange(300), model.classes_.searchsorted(y)]
    assert [one.row for one in found.worst] == np.argsort(-regrets)[:3].tolist()
    assert {one.group: one.error for one in found.groups} == {
        side: wrong[groups == side].mean() for side in (False, True)
    }
    assert NASTY in repr(found)
    assert "<script" not in found._repr_html_()
    assert "&lt;script&gt;$x_$" in found._repr_html_()


def test_a_regressors_errors_by_a_column():
    X = pd.DataFrame({"x": [0, 1, 2, 3], "site": [7, 7, 8, 8]}, index=[9, 8, 7, 6])
    found = error_analysis(LinearRegression().fit(X, X["x"]), X, X["x"] + [0, 1, 3, 0], groups="site")
    assert_allclose(found.groups, [(8, 2, 4.5, 0.9), (7, 2, 0.5, 0.1)])
    assert [one.row for one in found.worst[:2]] == [2, 1]


@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist, pd.DataFrame, pl.DataFrame, sparse.csr_array])
def test_a_groups_worth_is_what_dropping_it_costs(form, rng):
    X, cv = rng.normal(size=(200, 4)), KFold(4)
    y = X @ [3, 1, 1, 0] + rng.normal(size=200)

    def error(columns):
        return -cross_val_score(LinearRegression(), X[:, columns], y, cv=cv, scoring="neg_mean_squared_error").mean()

    features = {"rest": [1, 2], "first": 0}
    found = ablation(LinearRegression(), form(X), y, features=features, cv=cv)
    assert [one.name for one in found.parts] == ["first", "rest"]
    assert_allclose([one.worth + found.error for one in found.parts], [error([1, 2, 3]), error([0, 3])])
    found = ablation(LinearRegression(), form(X), y, features=features, cv=cv, cumulative=True)
    assert_allclose(found.parts[1].worth, error([3]) - error([0, 3]))


def test_a_pipelines_steps(rng):
    X = pd.DataFrame({"x": rng.normal(size=200), NASTY: rng.choice(["a", "b"], 200)})
    encoder = make_column_transformer((OneHotEncoder(), [NASTY]), remainder="passthrough")
    model, y = make_pipeline(encoder, MeanNormalizer(), PolynomialFeatures(2), LinearRegression()), X["x"] ** 2
    found = ablation(model, X, y)
    assert {one.name: one.worth > 1 for one in found.parts} == {
        "polynomialfeatures": True,
        "columntransformer__onehotencoder": False,
        "meannormalizer": False,
    }
    assert list(ablation(model, X, y, steps="columntransformer").essential) == ["columntransformer"]
    assert "<script" not in ablation(model, X, y, features={NASTY: NASTY})._repr_html_()


def test_a_mask_and_a_branch_remove_their_own_columns(rng):
    X = rng.normal(size=(300, 3))
    (masked,) = ablation(Ridge(), X, X[:, 2], features={"last": np.arange(3) == 2}).parts
    columns = ColumnTransformer([("noise", StandardScaler(), [0, 1]), ("signal", StandardScaler(), [2])])
    signal, noise = ablation(make_pipeline(columns, Ridge()), X, X[:, 2]).parts
    assert signal.name == "columntransformer__signal"
    assert [masked.worth, signal.worth, noise.worth] == pytest.approx([X[:, 2].var()] * 2 + [0], abs=0.05)


def test_labels_of_another_type_are_not_counted_as_errors():
    with pytest.raises(ValueError, match=r"like \[0\], y's like \['0'\]"):
        error_analysis(GaussianNB().fit([[0], [1], [8], [9]], [0, 0, 1, 1]), [[0]], ["0"])


@pytest.mark.parametrize("library", [pd, pl])
def test_the_target_may_name_a_column(rng, library):
    columns = dict(zip("aby", rng.normal(size=(3, 40)), strict=True))
    frame = library.DataFrame(columns)
    X, y = frame[["a", "b"]], frame["y"]
    model = Ridge().fit(X, y)
    assert str(error_analysis(model, frame, "y")) == str(error_analysis(model, X, y))
    assert str(ablation(model, frame, "y")) == str(ablation(model, X, y))
