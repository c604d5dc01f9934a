"""scikit-learn's splitters, searches, scorers, scalers and vectorisers serve our estimators as they do its own."""

import os

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import datasets, linear_model, model_selection, naive_bayes, preprocessing, svm
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

import fastml
from fastml._backend import thread_limit


@pytest.mark.parametrize(
    "cv", [model_selection.ShuffleSplit(1, random_state=0), model_selection.KFold(4), model_selection.LeaveOneOut()]
)
def test_hold_out_k_fold_and_leave_one_out(cv):
    X, y = (part[:40] for part in datasets.load_diabetes(return_X_y=True))
    front = preprocessing.PolynomialFeatures(2), preprocessing.StandardScaler()
    models = [make_pipeline(*front, library.Ridge()) for library in (fastml, linear_model)]
    assert_allclose(
        *(model_selection.cross_val_score(one, X, y, cv=cv, scoring="neg_mean_absolute_error") for one in models)
    )


def test_a_vectoriser_and_a_probability_scorer(rng):
    y = np.arange(60) % 2
    texts = [" ".join(rng.choice(["red", "green", "blue", "grey"][label : label + 3], 4)) for label in y]
    models = [make_pipeline(TfidfVectorizer(), library.MultinomialNB()) for library in (fastml, naive_bayes)]
    assert_allclose(*(model_selection.cross_val_score(one, texts, y, scoring="neg_log_loss") for one in models))


def test_a_parallel_search_agrees_and_does_not_oversubscribe(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    X, y = datasets.load_iris(return_X_y=True)
    grid, scoring = {"C": [0.1, 10], "gamma": [0.1, 1]}, {"right": "accuracy", "threads": lambda *_: thread_limit()}
    ours = model_selection.GridSearchCV(fastml.SVC(), grid, scoring=scoring, refit="right", n_jobs=2).fit(X, y)
    peer = model_selection.GridSearchCV(svm.SVC(), grid).fit(X, y)
    assert_allclose(ours.cv_results_["mean_test_right"], peer.cv_results_["mean_test_score"])
    assert np.max(ours.cv_results_["mean_test_threads"]) <= max(1, os.cpu_count() // 2)
