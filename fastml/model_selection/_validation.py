"""Cross-validation of one estimator: its scores, or its answers for the rows that each fit has not seen."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn import clone

from fastml._base import rules
from fastml._base.driver import warn
from fastml._base.search.engine import Running, answer_folds
from fastml._base.search.rows import count_rows, row_numbers
from fastml._base.search.scoring import METHODS
from fastml._typing import Array, Data
from fastml.model_selection._problem import ONE_SCORING, Problem, check_arguments, scored_problem


def cross_validate(
    estimator: Any,
    X: Data,
    y: Data = None,
    *,
    groups: Data = None,
    scoring: Any = None,
    cv: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: dict[str, Any] | None = None,
    pre_dispatch: int | str | None = "2*n_jobs",
    return_train_score: bool = False,
    return_estimator: bool = False,
    return_indices: bool = False,
    error_score: float | str = np.nan,
) -> dict[str, Any]:
    """Fit on each fold's training rows, and score on its test rows.

    Parameters
    ----------
    estimator : estimator or pipeline
        Of any library.
    X : array-like, sparse matrix, data frame or list
    y : array-like or str, optional
        The target, or the name of its column.
    groups : array-like or str, optional
        For the splitter. With metadata routing they go in ``params``.
    scoring, cv, n_jobs, verbose
        As for :class:`GridSearchCV`.
    params : dict, optional
        For the estimator's fit. With metadata routing, each goes to the fit, the splitter or the scorers, if they ask.
    pre_dispatch, return_train_score
        As for :class:`GridSearchCV`.
    return_estimator, return_indices : bool, default=False
        Give each fold's fitted estimator, or its rows.
    error_score : float or "raise", default=nan
        The score of a fold that fails.

    Returns
    -------
    dict
        "fit_time", "score_time" and "test_score" have an entry for each fold. Several scores are "test_<name>". If
        asked for, there are also "train_score", "estimator" and "indices".

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastml import GaussianNB
    >>> from fastml.model_selection import cross_validate
    >>> found = cross_validate(GaussianNB(), *load_iris(return_X_y=True), scoring=["accuracy", "f1_macro"], cv=3)
    >>> found["test_accuracy"]
    array([0.92, 0.94, 0.96])
    """
    check_arguments(estimator=estimator, scoring=scoring, params=params, error_score=error_score)
    check_arguments(n_jobs=n_jobs, verbose=verbose, pre_dispatch=pre_dispatch, return_indices=return_indices)
    check_arguments(return_train_score=return_train_score, return_estimator=return_estimator)
    problem = scored_problem("cross_validate", estimator, X, y, groups, cv, scoring, params)
    found = problem.evaluate(
        [{}],
        Running(n_jobs, pre_dispatch, verbose, "cross_validate"),
        error_score=error_score,
        train_scores=return_train_score,
        keep=_whole if return_estimator else None,
    )
    results: dict[str, Any] = {"fit_time": found.fit_time[0], "score_time": found.score_time[0]}
    if return_estimator:
        results["estimator"] = [clone(estimator) if model is None else model for model in found.kept[0]]
    if return_indices:
        results["indices"] = dict(zip(("train", "test"), zip(*problem.folds, strict=True), strict=True))
    for name, scores in found.test.items():
        results[f"test_{name}"] = scores[0]
        if return_train_score:
            results[f"train_{name}"] = found.train[name][0]
    return results


def _whole(estimator: Any) -> Any:
    return estimator


def cross_val_score(
    estimator: Any,
    X: Data,
    y: Data = None,
    *,
    groups: Data = None,
    scoring: Any = None,
    cv: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: dict[str, Any] | None = None,
    pre_dispatch: int | str | None = "2*n_jobs",
    error_score: float | str = np.nan,
) -> Array:
    """One score on each fold's test rows.

    Parameters
    ----------
    estimator, X, y, groups
        As for :func:`cross_validate`.
    scoring : str or callable, optional
        By default, the estimator's ``score``.
    cv, n_jobs, verbose, params, pre_dispatch, error_score
        As for :func:`cross_validate`.

    Returns
    -------
    ndarray of shape (n_splits,)

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from fastml import LinearRegression
    >>> from fastml.model_selection import cross_val_score
    >>> cross_val_score(LinearRegression(), *load_diabetes(return_X_y=True), cv=3).round(2)
    array([0.47, 0.49, 0.51])
    """
    ONE_SCORING.check("scoring", scoring)
    results = cross_validate(
        estimator,
        X,
        y,
        groups=groups,
        scoring={"score": scoring},
        cv=cv,
        n_jobs=n_jobs,
        verbose=verbose,
        params=params,
        pre_dispatch=pre_dispatch,
        error_score=error_score,
    )
    return np.asarray(results["test_score"])


def cross_val_predict(
    estimator: Any,
    X: Data,
    y: Data = None,
    *,
    groups: Data = None,
    cv: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: dict[str, Any] | None = None,
    pre_dispatch: int | str | None = "2*n_jobs",
    method: str = "predict",
) -> Any:
    """Each row's answer from the fit that held it out. Every row must be a test row exactly once.

    Parameters
    ----------
    estimator, X, y, groups, cv, n_jobs, verbose, params, pre_dispatch
        As for :func:`cross_validate`.
    method : {"predict", "predict_proba", "predict_log_proba", "decision_function"}, default="predict"
        Columns are in the order of the sorted classes. A class that a fit has not seen gets the least possible value.

    Returns
    -------
    ndarray, sparse matrix, or for several targets' probabilities a list of ndarray

    Examples
    --------
    >>> from fastml import LinearRegression
    >>> from fastml.model_selection import cross_val_predict
    >>> cross_val_predict(LinearRegression(), [[0], [1], [2], [3]], [1, 3, 5, 9], cv=2).round(6)
    array([-3.,  1.,  5.,  7.])
    """
    check_arguments(estimator=estimator, params=params, n_jobs=n_jobs, verbose=verbose, pre_dispatch=pre_dispatch)
    rules.one_of(*METHODS).check("method", method)
    problem = Problem("cross_val_predict", estimator, X, y, groups, cv, {}, params)
    tested = np.concatenate([row_numbers(test) for _, test in problem.folds])
    places = tested.argsort()
    if not np.array_equal(tested[places], np.arange(count_rows(problem.X) or 0)):
        raise ValueError("cross_val_predict only works for partitions: each row must be tested exactly once.")
    running = Running(n_jobs, pre_dispatch, verbose, "cross_val_predict")
    found = answer_folds(estimator, problem.X, problem.y, problem.folds, method, problem.fit_params, running)
    answers, known = zip(*found, strict=True)
    if method == "predict" or problem.y is None or known[0] is None:
        return _stacked(answers)[places]
    labels = problem.y.toarray() if sparse.issparse(problem.y) else np.asarray(problem.y)
    if isinstance(answers[0], list):
        by_target = zip(zip(*answers, strict=True), zip(*known, strict=True), labels.T, strict=True)
        return [_for_all_classes(*each, method)[places] for each in by_target]
    if labels.ndim == 2 and labels.shape[1] > 1:  # a column for each label, whatever a fold holds
        return _stacked(answers)[places]
    return _for_all_classes(answers, known, labels, method)[places]


def _stacked(answers: Any) -> Any:
    return sparse.vstack(answers, format="csr") if sparse.issparse(answers[0]) else np.concatenate(answers)


def _for_all_classes(answers: Any, known: Any, labels: Array, method: str) -> Any:
    """The folds' answers, stacked, with a column for every class among the labels."""
    classes = np.array(sorted(set(labels.ravel().tolist()))) if labels.dtype == object else np.unique(labels)
    return _stacked([_widened(answer, seen, classes, method) for answer, seen in zip(answers, known, strict=True)])


def _widened(answer: Array, seen: Array, classes: Array, method: str) -> Array:
    if len(seen) == len(classes):
        return answer
    shortage = (
        f"Number of classes in training fold ({len(seen)}) does not match total number of classes ({len(classes)})."
    )
    warn(f"{shortage} Stratified folds would avoid that.", RuntimeWarning)
    if method == "decision_function" and (len(seen) <= 2 or answer.shape[1:] != (len(seen),)):
        raise ValueError(f"{shortage} Its decision_function has no column for each class. Use stratified folds.")
    least = 0 if method == "predict_proba" else np.finfo(answer.dtype).min
    wide = np.full((len(answer), len(classes)), least, answer.dtype)
    wide[:, classes.searchsorted(seen)] = answer
    return wide
