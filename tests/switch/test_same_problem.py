"""Where fastml's own classes depart from scikit-learn's answer, a stand-in does not."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import load_wine
from sklearn.gaussian_process.kernels import RBF
from sklearn.preprocessing import scale

from fastml import switch
from fastml.switch._translation import SAME_PROBLEM

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

RAW, y = load_wine(return_X_y=True)
X = scale(RAW)
DATES = np.arange(len(y)).astype("datetime64[D]")[:, None]


def both(name, *data, **settings):
    """A stand-in that fastml has fitted, and scikit-learn's model."""
    stand_in = getattr(switch, name)
    model = stand_in(**settings).fit(*data)
    assert model._model is not None
    return model, stand_in._theirs(**settings).fit(*data)


def test_each_private_setting_changes_a_default_that_its_class_declares():
    """A setting that its class had renamed would be ignored in silence."""
    for name, settings in SAME_PROBLEM.items():
        for setting, value in settings.items():
            assert getattr(getattr(switch, name)._ours, setting) != value


@pytest.mark.parametrize(
    ("loss", "columns", "alpha"), [("squared_error", 0, 3), ("squared_error", [0, 4], 0), ("poisson", 0, 3)]
)
@pytest.mark.current_peer
def test_a_network_trains_on_the_raw_targets(loss, columns, alpha):
    settings = {"hidden_layer_sizes": 4, "alpha": alpha, "shuffle": False, "random_state": 0, "tol": 1, "max_iter": 40}
    model, peer = both("MLPRegressor", X, RAW[:, columns], loss=loss, **settings)
    assert model.n_iter_ == peer.n_iter_
    assert_allclose(model.loss_curve_, peer.loss_curve_, rtol=1e-6)
    assert_allclose(model.predict(X), peer.predict(X), rtol=1e-6)


def test_a_network_stops_early_by_its_score():
    model = switch.MLPClassifier(early_stopping=True, n_iter_no_change=3, learning_rate_init=0.02, random_state=0)
    scores = model.fit(X, y).validation_scores_
    assert len(scores) == np.argmax(scores) + 5


def test_boosting_takes_its_whole_steps():
    settings = {"loss": "poisson", "learning_rate": 1, "max_iter": 1, "max_depth": 1}
    model, peer = both("HistGradientBoostingRegressor", y[:, None], 1 + 1e3 * (y == 2), **settings)
    assert_allclose(model.predict([[2]]), peer.predict([[2]]), rtol=1e-5)


def test_boostings_tol_is_absolute():
    settings = {"early_stopping": True, "validation_fraction": None}
    model, peer = both("HistGradientBoostingRegressor", X, 1e-4 * y, **settings)
    assert model.n_iter_ == peer.n_iter_


@pytest.mark.filterwarnings("ignore:Every tree drew")
def test_a_row_that_every_tree_drew_is_answered_with_zero():
    forest = switch.RandomForestRegressor(2, oob_score=True, random_state=0).fit(X, y + 1)
    assert (forest.oob_prediction_ == 0).any()
    assert_allclose(forest.oob_score_, 1 - np.mean((forest.oob_prediction_ - y - 1) ** 2) / y.var())


@pytest.mark.filterwarnings("ignore:The `numpy.may_share_memory`")  # from scikit-learn's own class, on Dask
@pytest.mark.parametrize(
    ("name", "method", "data"),
    [
        ("DecisionTreeClassifier", "predict_proba", (X[:, :1], y, 1.0 * (y > 0))),
        ("HistGradientBoostingRegressor", "predict", (X[:60, :1], X[:60, 1], np.arange(60) % 2)),
        ("CategoricalNB", "predict_proba", (RAW[:, :3], y)),
        ("GaussianNB", "predict_proba", (X, 0 * y)),
        ("MinMaxScaler", "transform", (DATES, y)),
        ("Ridge", "predict", (np.ma.masked_greater(X, 2), y)),
        ("Ridge", "predict", (da.from_array(X), da.from_array(y))),
        ("MinMaxScaler", "transform", (da.from_array(X),)),
        ("StandardScaler", "transform", (X, None, np.r_[-1, y[1:]])),
    ],
)
def test_data_that_fastml_reads_otherwise_gets_scikit_learns_answer(name, method, data):
    stand_in = getattr(switch, name)
    found, expected = (getattr(kind().fit(*data), method)(data[0]) for kind in (stand_in, stand_in._theirs))
    assert type(found) is type(expected)
    assert_allclose(found, expected, atol=1e-9)


def test_sparse_labels_get_sparse_predictions():
    labels = sparse.csr_array(np.eye(3)[y])
    assert sparse.issparse(switch.MLPClassifier(3, max_iter=2).fit(X, labels).predict(X))


@pytest.mark.parametrize(("name", "target"), [("SGDRegressor", 1e-2 * RAW[:, 0]), ("SGDClassifier", y == 0)])
@pytest.mark.current_peer
def test_sgd_stops_at_the_first_stall(name, target):
    model, peer = both(name, X, target, shuffle=False)
    assert model.n_iter_ == peer.n_iter_
    assert_allclose(model.coef_, peer.coef_, atol=1e-6)


def test_sgd_stops_early_by_its_score():
    """These classes are told apart after one epoch, though the loss goes on falling."""
    model = switch.SGDClassifier("log_loss", early_stopping=True, learning_rate="constant", eta0=0.01, random_state=0)
    assert model.fit(2.0 * (y[:, None] == 0) - 1, y == 0).n_iter_ == 1 + model.n_iter_no_change


def test_a_gaussian_process_kernel_gets_whole_matrices():
    model, peer = both("KernelRidge", X[::2], y[::2], kernel=RBF(3))
    assert_allclose(model.predict(X), peer.predict(X), atol=1e-9)


def test_an_estimated_dimension_is_a_numpy_integer():
    model, peer = both("PCA", X, n_components="mle")
    assert repr(model.n_components_) == repr(peer.n_components_)
