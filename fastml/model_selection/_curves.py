"""Scores against the number of training rows, or against one parameter."""

from typing import Any

import numpy as np
from sklearn.model_selection import learning_curve as incremental_curve
from sklearn.utils import check_random_state

from fastml._base import rules
from fastml._base.driver import warn
from fastml._base.search.engine import Running
from fastml._base.search.rows import count_rows, row_numbers
from fastml._typing import Array, Data
from fastml.model_selection._problem import ONE_SCORING, check_arguments, scored_problem

_FIFTHS = np.linspace(0.1, 1.0, 5)


def learning_curve(
    estimator: Any,
    X: Data,
    y: Data,
    *,
    groups: Data = None,
    train_sizes: Data = _FIFTHS,
    cv: Any = None,
    scoring: Any = None,
    exploit_incremental_learning: bool = False,
    n_jobs: int | None = None,
    pre_dispatch: int | str = "all",
    verbose: int = 0,
    shuffle: bool = False,
    random_state: Any = None,
    error_score: float | str = np.nan,
    return_times: bool = False,
    params: dict[str, Any] | None = None,
) -> tuple[Array, ...]:
    """Training and test scores of fits on more and more of each fold's training rows.

    Parameters
    ----------
    estimator, X, y, groups
        As for :func:`cross_validate`.
    train_sizes : array-like, default=np.linspace(0.1, 1.0, 5)
        Counts of rows; or as floats, shares of the first fold's training rows.
    cv, scoring
        As for :func:`cross_val_score`.
    exploit_incremental_learning : bool, default=False
        Grow one model for each fold by ``partial_fit``, in scikit-learn's own loop.
    n_jobs, pre_dispatch, verbose
        As for :func:`cross_validate`.
    shuffle : bool, default=False
        Shuffle each fold's training rows before taking the first of them.
    random_state : int or RandomState, optional
        For that shuffle.
    error_score : float or "raise", default=nan
        The score of a fit that fails.
    return_times : bool, default=False
    params : dict, optional
        As for :func:`cross_validate`.

    Returns
    -------
    sizes : ndarray of shape (n_sizes,)
        Distinct counts of rows, in rising order.
    train_scores, test_scores : ndarray of shape (n_sizes, n_splits)
    fit_times, score_times : ndarray of shape (n_sizes, n_splits)
        In seconds, if ``return_times``.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from fastml import LinearRegression
    >>> from fastml.model_selection import learning_curve
    >>> sizes, train, test = learning_curve(LinearRegression(), *load_diabetes(return_X_y=True), train_sizes=[35, 353])
    >>> test.mean(axis=1).round(2)
    array([0.18, 0.48])
    """
    check_arguments(estimator=estimator, params=params, error_score=error_score, n_jobs=n_jobs, verbose=verbose)
    check_arguments(pre_dispatch=pre_dispatch, shuffle=shuffle, return_times=return_times)
    check_arguments(exploit_incremental_learning=exploit_incremental_learning)
    ONE_SCORING.check("scoring", scoring)
    rules.each(rules.REAL).check("train_sizes", train_sizes)
    if exploit_incremental_learning:  # each size starts from the one before, so there is nothing more to share
        curve: tuple[Array, ...] = incremental_curve(
            estimator,
            X,
            y,
            groups=groups,
            train_sizes=train_sizes,
            cv=cv,
            scoring=scoring,
            exploit_incremental_learning=True,
            n_jobs=n_jobs,
            pre_dispatch=pre_dispatch,
            verbose=verbose,
            shuffle=shuffle,
            random_state=random_state,
            error_score=error_score,
            return_times=return_times,
            params=params,
        )
        return curve
    problem = scored_problem("learning_curve", estimator, X, y, groups, cv, {"score": scoring}, params)
    folds = [(row_numbers(train), row_numbers(test)) for train, test in problem.folds]
    sizes = _row_counts(np.asarray(train_sizes), len(folds[0][0]))
    if shuffle:
        generator = check_random_state(random_state)
        folds = [(generator.permutation(train), test) for train, test in folds]
    problem.folds = [(train[:size], test) for size in sizes for train, test in folds]
    running = Running(n_jobs, pre_dispatch, verbose, "learning_curve")
    found = problem.evaluate([{}], running, error_score=error_score, train_scores=True)
    tables = [found.train["score"], found.test["score"], *([found.fit_time, found.score_time] if return_times else [])]
    return sizes, *(table.reshape(len(sizes), -1) for table in tables)


def _row_counts(sizes: Array, most: int) -> Array:
    are_shares = sizes.dtype.kind == "f"
    limit = 1 if are_shares else most
    if sizes.min() <= 0 or sizes.max() > limit:
        kind = "shares of the training rows" if are_shares else "counts of training rows"
        raise ValueError(f"train_sizes are {kind}, so they must be within (0, {limit}]; got {sizes.tolist()}.")
    counts = np.unique((sizes * most).astype(int).clip(1, most) if are_shares else sizes)
    if len(counts) < len(sizes):
        warn(f"Removed duplicate entries from 'train_sizes': {len(counts)} of {len(sizes)} remain.", RuntimeWarning)
    return counts


def validation_curve(
    estimator: Any,
    X: Data,
    y: Data,
    *,
    param_name: str,
    param_range: Data,
    groups: Data = None,
    cv: Any = None,
    scoring: Any = None,
    n_jobs: int | None = None,
    pre_dispatch: int | str = "all",
    verbose: int = 0,
    error_score: float | str = np.nan,
    params: dict[str, Any] | None = None,
) -> tuple[Array, Array]:
    """Training and test scores for each value of one parameter.

    Parameters
    ----------
    estimator, X, y
        As for :func:`cross_validate`.
    param_name : str
    param_range : array-like of shape (n_values,)
    groups, cv, scoring, n_jobs, pre_dispatch, verbose, error_score, params
        As for :func:`cross_val_score`.

    Returns
    -------
    train_scores, test_scores : ndarray of shape (n_values, n_splits)

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from fastml import Ridge
    >>> from fastml.model_selection import validation_curve
    >>> X, y = load_diabetes(return_X_y=True)
    >>> train, test = validation_curve(Ridge(), X, y, param_name="alpha", param_range=[0.01, 1])
    >>> test.mean(axis=1).round(2)
    array([0.48, 0.41])
    """
    check_arguments(estimator=estimator, params=params, error_score=error_score)
    check_arguments(n_jobs=n_jobs, verbose=verbose, pre_dispatch=pre_dispatch)
    ONE_SCORING.check("scoring", scoring)
    rules.instance("a parameter's name", str).check("param_name", param_name)
    rules.Rule("a list of values", lambda values: bool(count_rows(values))).check("param_range", param_range)
    problem = scored_problem("validation_curve", estimator, X, y, groups, cv, {"score": scoring}, params)
    candidates = [{param_name: value} for value in param_range]
    running = Running(n_jobs, pre_dispatch, verbose, "validation_curve")
    found = problem.evaluate(candidates, running, error_score=error_score, train_scores=True)
    return found.train["score"], found.test["score"]
