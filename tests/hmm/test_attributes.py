"""What programs written for hmmlearn read and set."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

from fastml import CategoricalHMM, GaussianHMM


def test_a_width_that_is_set_binds_the_data_and_the_means(rng):
    X = rng.normal(size=(30, 3))
    model = GaussianHMM(1, "spherical")
    assert not hasattr(model, "n_features")
    model.n_features = 2
    model.covars_ = [4.0]
    assert_array_equal(model.covars_, [4 * np.eye(2)])
    with pytest.raises(ValueError, match="X has 3 features, but n_features is 2"):
        model.fit(X)
    model.fit(X[:, :2]).means_ = np.zeros((1, 3))
    with pytest.raises(ValueError, match="means_ has 3 features, but n_features is 2"):
        model.sample()
    with pytest.raises(ValueError, match="n_features must be an integer"):
        model.n_features = 0
    assert GaussianHMM().fit(X).fit(X[:, :2]).n_features == 2


@pytest.mark.parametrize("covars", [[1, 4], [[1], [4]], [[1, 1, 1], [4, 4, 4]], [np.eye(3), 4 * np.eye(3)]])
def test_spherical_variances_in_each_shape(covars):
    model = GaussianHMM(2, "spherical")
    model.covars_ = covars
    model.means_ = np.zeros((2, 3))
    assert_array_equal(model.covars_, [np.eye(3), 4 * np.eye(3)])
    with pytest.raises(ValueError, match="one variance"):
        model.covars_ = [[1, 2, 1], [4, 4, 4]]


def test_the_symbols_of_a_fit_are_reported_but_bind_no_other_fit():
    model = CategoricalHMM()
    assert model.n_features is None
    assert model.fit([[0], [2]]).n_features == 3
    assert model.get_params()["n_features"] is None
    assert clone(model).n_features is None
    assert model.fit([[0], [4]]).n_features == 5
    assert clone(model.set_params(n_features=7)).fit([[0]]).emissionprob_.shape == (1, 7)


def test_the_monitor_has_the_settings_before_and_after_a_fit():
    model = CategoricalHMM(n_iter=7, tol=0.5)
    assert model.monitor_ == ([], 0, False)
    assert model.monitor_.n_iter == 7
    monitor = pickle.loads(pickle.dumps(model.fit([[0], [1]]).monitor_))
    assert monitor == (model.history_.tolist(), model.n_iter_, True)
    assert (monitor.tol, monitor.n_iter, monitor.verbose) == (0.5, 7, False)
