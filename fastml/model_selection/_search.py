"""Searches over parameters. Only the fit is ours; scikit-learn's classes pass the answers on from the best model."""

from collections.abc import Mapping
from numbers import Integral
from time import perf_counter
from typing import Any, ClassVar, Self

from sklearn import clone, model_selection
from sklearn.metrics import check_scoring

from fastml._base import rules
from fastml._base.derived import Derived
from fastml._base.driver import warn
from fastml._base.estimator import Estimator, all_or_nothing
from fastml._base.input.columns import remember_columns, take_columns
from fastml._base.search.engine import Running
from fastml._base.search.origins import library
from fastml._base.search.plan import Settings
from fastml._base.search.scoring import Scorer, named_scorings
from fastml._typing import Data
from fastml.model_selection._problem import RULES, Problem, is_routing
from fastml.model_selection._results import results_table

_SEARCH_RULES = RULES | {"refit": rules.FLAG | rules.instance("a score's name", str) | rules.CALLABLE}
_SPACE = rules.instance("a dict or a list of dicts", Mapping, list)


class _Search(Derived):
    def _candidates(self) -> list[Settings]:
        raise NotImplementedError

    @all_or_nothing
    def fit(self, X: Data, y: Data = None, **params: Any) -> Self:
        """Score every candidate on every fold, and fit the best on all the rows.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame or list
            Whatever the estimator takes. A precomputed kernel is square.
        y : array-like or str, optional
            The target, or the name of its column.
        **params
            ``groups`` go to the splitter and the rest to the estimator's fit; ``sample_weight`` goes to the scorers
            too. With metadata routing, each goes to those that ask for it.

        Returns
        -------
        self
        """
        self._forget()
        if self._needs_parents_loop():
            super().fit(X, y, **params)
            return self
        scorings = named_scorings(self.estimator, self.scoring)
        if None not in scorings:
            self._check_refit_names(scorings)
        candidates = self._candidates()
        name = type(self).__name__
        groups = None if is_routing() else params.pop("groups", None)
        problem = Problem(name, self.estimator, X, y, groups, self.cv, scorings, params)
        if not is_routing():
            self._weigh_scores(problem)
        running = Running(self.n_jobs, self.pre_dispatch, self.verbose, name)
        found = problem.evaluate(
            candidates, running, error_score=self.error_score, train_scores=self.return_train_score
        )
        if found.is_multimetric:
            self._check_refit_names(found.test)
        self.n_splits_ = len(problem.folds)
        self.multimetric_ = found.is_multimetric
        self.scorer_ = self._scorers()
        self.cv_results_ = results_table(candidates, found)
        if self.refit or not self.multimetric_:
            self._choose()
        if self.refit:
            self._fit_best(problem)
        return self

    def score(self, X: Data, y: Data = None, **params: Any) -> Any:
        """The best model's score, by the scorer that chose it.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame or list
        y : array-like or str, optional
            The target, or the name of its column.
        **params
            For the scorer. They need metadata routing.

        Returns
        -------
        float
        """
        X, vectors = take_columns(X, y=y)
        return super().score(X, vectors["y"], **params)

    def _needs_parents_loop(self) -> bool:
        """Callbacks watch separate fits, and a subclass's ``_run_search`` is scikit-learn's hook into that loop."""
        has_schedule = any("_run_search" in vars(kind) and library(kind) != "sklearn" for kind in type(self).__mro__)
        return has_schedule or any("callback" in name for name in vars(self))

    def _scorers(self) -> Any:
        scorings = named_scorings(self.estimator, self.scoring)
        scorers = {name: check_scoring(self.estimator, scoring) for name, scoring in scorings.items()}
        return scorers.get(None, scorers)

    def _check_refit_names(self, names: Mapping[Any, Any]) -> None:
        if not (self.refit is False or callable(self.refit) or (isinstance(self.refit, str) and self.refit in names)):
            raise ValueError(
                "For multi-metric scoring, the parameter refit must be set to a scorer key, a callable or False. The "
                f"keys are {list(names)}; got {self.refit!r}."
            )

    def _weigh_scores(self, problem: Problem) -> None:
        if (weights := problem.fit_params.get("sample_weight")) is None:
            return
        for name, scoring in problem.scorings.items():
            scorer = Scorer(self.estimator, scoring, {})
            if scorer.takes_weights(self.estimator):
                problem.score_params[name] = {"sample_weight": weights}
            else:
                warn(f"The scoring {scorer.call} does not support sample_weight, so it is unweighted.", UserWarning)

    def _choose(self) -> None:
        results = self.cv_results_
        if callable(self.refit):
            self.best_index_ = self.refit(results)
            if not isinstance(self.best_index_, Integral):
                raise TypeError(f"best_index_ returned is not an integer: refit gave {self.best_index_!r}.")
            if not 0 <= int(self.best_index_) < len(results["params"]):
                raise IndexError(f"best_index_ index out of range: refit gave {self.best_index_}.")
        else:
            name = self.refit if self.multimetric_ else "score"
            self.best_index_ = results[f"rank_test_{name}"].argmin()
            self.best_score_ = results[f"mean_test_{name}"][self.best_index_]
        self.best_params_ = results["params"][self.best_index_]

    def _fit_best(self, problem: Problem) -> None:
        best = clone(self.estimator).set_params(**clone(self.best_params_, safe=False))
        start = perf_counter()
        best.fit(problem.X, *([] if problem.y is None else [problem.y]), **problem.fit_params)
        self.refit_time_ = perf_counter() - start
        if isinstance(best, Estimator):
            remember_columns(best, *problem.named_columns)
        self.best_estimator_ = best
        if hasattr(best, "feature_names_in_"):
            self.feature_names_in_ = best.feature_names_in_

    def __getstate__(self) -> dict[str, Any]:
        """Without the scorers, whose classes are private to scikit-learn."""
        return {name: value for name, value in super().__getstate__().items() if name != "scorer_"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "cv_results_" in state:
            self.scorer_ = self._scorers()


class GridSearchCV(_Search, model_selection.GridSearchCV):
    """Try every combination of some parameters by cross-validation, and keep the best.

    The estimator may be of any library. Each fold is sliced once, each distinct prefix of a pipeline is fitted once on
    it, and fastml's models share their own work. The scores are those of separate fits.

    Parameters
    ----------
    estimator : estimator or pipeline
    param_grid : dict or list of dict
        The values to try, by the parameter's name.
    scoring : str, callable, list or dict, optional
        One score or several. By default, the estimator's ``score``.
    n_jobs : int, optional
        The most folds or candidates at a time. All cores work without it, except on the user's own estimators and
        those of other libraries than scikit-learn, which go to processes only if it is given.
    refit : bool, str or callable, default=True
        Whether to fit the best candidate on all the rows. With several scores, the name of the one that decides; or
        a function from ``cv_results_`` to the best index.
    cv : int, splitter or iterable of (train, test), optional
        By default 5 folds, which are stratified for a classifier.
    verbose : int, default=0
        Show a progress bar.
    pre_dispatch : int or str, default="2*n_jobs"
        How many tasks joblib sends ahead to processes.
    error_score : float or "raise", default=nan
        The score of a candidate that fails on a fold.
    return_train_score : bool, default=False
        Score the training rows too.

    Attributes
    ----------
    cv_results_ : dict of ndarray
        A row for each candidate, ready for a data frame. The time of shared work is split evenly among its users.
    best_estimator_ : estimator
    best_params_ : dict
    best_score_ : float
    best_index_ : int
    scorer_ : callable or dict
    n_splits_ : int
    refit_time_ : float
    multimetric_ : bool
    classes_ : ndarray
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastml import GridSearchCV, KNeighborsClassifier
    >>> search = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 7, 99]}).fit(*load_iris(return_X_y=True))
    >>> search.best_params_, round(float(search.best_score_), 2)
    ({'n_neighbors': 7}, 0.98)
    """

    _rules: ClassVar = _SEARCH_RULES | {"param_grid": _SPACE}

    def _candidates(self) -> list[Settings]:
        return list(model_selection.ParameterGrid(self.param_grid))


class RandomizedSearchCV(_Search, model_selection.RandomizedSearchCV):
    """Try random settings of some parameters by cross-validation, and keep the best.

    It shares work as :class:`GridSearchCV` does. A seed draws the same candidates as in scikit-learn.

    Parameters
    ----------
    estimator : estimator or pipeline
    param_distributions : dict or list of dict
        For each parameter, a list or a distribution with an ``rvs`` method.
    n_iter : int, default=10
        How many candidates to draw.
    scoring, n_jobs, refit, cv, verbose, pre_dispatch
        As for :class:`GridSearchCV`.
    random_state : int or RandomState, optional
        For the draws.
    error_score, return_train_score
        As for :class:`GridSearchCV`.

    Attributes
    ----------
    cv_results_, best_estimator_, best_params_, best_score_, best_index_, scorer_, n_splits_, refit_time_, multimetric_
        As for :class:`GridSearchCV`.
    classes_, n_features_in_, feature_names_in_
        Those of the best estimator.

    Examples
    --------
    >>> from scipy.stats import loguniform
    >>> from sklearn.datasets import load_diabetes
    >>> from fastml import RandomizedSearchCV, Ridge
    >>> search = RandomizedSearchCV(Ridge(), {"alpha": loguniform(1e-3, 10)}, random_state=0)
    >>> round(float(search.fit(*load_diabetes(return_X_y=True)).best_score_), 2)
    0.48
    """

    _rules: ClassVar = _SEARCH_RULES | {
        "param_distributions": _SPACE,
        "n_iter": rules.integer(1),
        "random_state": rules.SEED,
    }

    def _candidates(self) -> list[Settings]:
        draws = model_selection.ParameterSampler(self.param_distributions, self.n_iter, random_state=self.random_state)
        return list(draws)
