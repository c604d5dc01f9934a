"""Logistic regression that chooses its own penalty."""

from collections.abc import Callable, Mapping
from copy import copy
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self, cast

import numpy as np
from sklearn.metrics import check_scoring

from fastml._base import rules
from fastml._base.chunks.sweep import Chunk, InMemory, Rows
from fastml._base.driver import warn
from fastml._base.estimator import fitting
from fastml._base.folds import CrossValidated, Fold, mean_scores, metadata_of, split
from fastml._base.input.columns import take_columns
from fastml._base.input.features import fit_features
from fastml._base.input.lazy import refuse_dask
from fastml._base.input.targets import sample_weights
from fastml._base.search.engine import Running, evaluate
from fastml._base.stats.inference import NoStatistics
from fastml._solvers.glm.newton import Fit
from fastml._solvers.glm.objective import BaseObjective, Objective, Penalty
from fastml._typing import Array, Data, Seed
from fastml.linear_model._logistic import PENALTY, RATIOS, LogisticModel, LogisticRegression, penalty_of

CANDIDATE = NoStatistics("it is only a candidate of a search.")
SHARED_PARAMETERS = ("tol", "fit_intercept", "intercept_scaling", "solver", "max_iter", "multi_class", "learning_rate")
LABEL_FREE_SCORES = ("accuracy", "balanced_accuracy", "neg_log_loss", "roc_auc")  # the same for codes as for labels
UNSEEN_LOG_ODDS = 50  # log-odds against a class that a fold has not seen: beyond where the log loss clips a probability


class FoldResults(NamedTuple):
    """For each fold, each l1_ratio and each C."""

    scores: Array
    iterations: Array
    coefficients: Array


class _PathModel(LogisticRegression):
    """A candidate, which starts from the last whatever its solver, and needs no summary."""

    def _ignores_start(self, penalty: Penalty) -> bool:
        return True

    def _keep_evidence(self, objectives: list[BaseObjective], penalty: Penalty, fits: list[Fit]) -> None:
        self._evidence = CANDIDATE.to_state()


class _SoftmaxPathModel(_PathModel):
    """For data of more classes, so that the penalty means the same in a fold that has only two."""

    _is_softmax = True


def _for_every_class(model: LogisticRegression, count: int) -> Array:
    """A fold's [w, b] for the codes that it has seen, and for the others some that never predict them."""
    W = np.column_stack([model.coef_, model.intercept_])
    if len(model.classes_) == count:
        return W
    whole = np.tile(W.mean(axis=0), (count, 1))
    whole[:, -1] -= UNSEEN_LOG_ODDS
    whole[model.classes_] = W
    return whole


def _score_by_label(
    scorer: Callable[..., float], classes: Array, model: LogisticRegression, X: Data, codes: Array, **metadata: Any
) -> float:
    """The score of a model that was fitted to codes, as if it knew every class by its label."""
    whole = copy(model)
    whole._keep(_for_every_class(model, len(classes)), X.dtype)
    whole.classes_ = classes
    return _score(scorer, whole, X, classes[codes], metadata)


def _score(scorer: Callable[..., float], model: Any, X: Data, y: Data, metadata: dict[str, Any]) -> float:
    """The score, even by a metric that cannot tell from y alone which the classes are, or which is the positive one.

    scikit-learn's scorers have no public way to be told. So one that refuses is asked again with the classes numbered,
    and with a row of no weight for each.
    """
    try:
        return float(scorer(model, X, y, **metadata))
    except ValueError:
        if not type(scorer).__module__.startswith("sklearn.") or not np.isin(y, model.classes_).all():
            raise
    n, k = len(y), len(model.classes_)
    numbered = copy(model)
    numbered.classes_ = np.arange(k)
    rows = np.append(np.arange(n), np.zeros(k, int))
    codes = np.append(model.classes_.searchsorted(y), numbered.classes_)
    padded = metadata_of({"X": X, **metadata}, rows, n)
    padded["sample_weight"] = np.append(metadata.get("sample_weight", np.ones(n)), np.zeros(k))
    return float(scorer(numbered, padded.pop("X"), codes, **padded))


class LogisticRegressionCV(CrossValidated, LogisticModel):
    """:class:`LogisticRegression` with C and l1_ratio chosen by cross-validation. Each fit starts from the last.

    Parameters
    ----------
    Cs : int or array-like, default=10
        The values to try, or how many from 1e-4 to 1e4.
    l1_ratios : array-like, optional
        By default only 0, the L2 penalty.
    penalty : {"auto", "l2", "l1", "elasticnet"}, default="auto"
        "auto" and "elasticnet" follow ``l1_ratios``, which "l2" and "l1" override.
    cv : int, splitter or iterable, optional
        By default five stratified folds. A fold that would train on one class is left out.
    scoring : str or callable, optional
        By default the accuracy. ``score`` uses it too.
    refit : bool, default=True
        Fit all rows with the best mean score's penalty. Otherwise average the best coefficients of the folds
        that trained on the most classes.
    use_legacy_attributes : bool, default=True
        Lay the attributes out as scikit-learn 1.9 does by default: ``C_`` and ``l1_ratio_`` repeated for each row of
        ``coef_``, and ``scores_`` and ``coefs_paths_`` as dicts by class, with the l1_ratio axis after that of C and
        only if ``l1_ratios`` is given. The shapes below are for False.
    fit_intercept : bool, default=True
    class_weight : dict or "balanced", optional
        Multiplies the weight of each class's rows. "balanced" gives every class the same total.
    multi_class : {"multinomial", "ovr"}, default="multinomial"
        For more than two classes: one softmax model, or one binary model for each class against the rest.
    solver : {"auto", "newton", "newton-cg", "lbfgs", "bfgs", "cg", "gd"}, default="auto"
        "auto" is Newton's method: with a factorised Hessian where that is cheap ("newton", also known as
        "newton-cholesky"), and otherwise with conjugate gradients ("newton-cg"). Only these handle an L1 penalty. "gd"
        is plain batch gradient descent from zero, on the columns as they are. "sag" and "saga" mean "auto"; so does
        "liblinear", but it also penalises the intercept over ``intercept_scaling``.
    learning_rate : float, default=0.01
        For "gd", the factor on the gradient of the mean cost.
    tol : float, default=1e-4
        Stop when half the squared Newton decrement is below ``tol ** 2`` of the cost
        (``tol / 10`` for "newton-cg"), after taking that step.
    max_iter : int, default=100
    intercept_scaling : float, default=1
    verbose : int, default=0
        Show a progress bar.
    dual, n_jobs, random_state
        Have no effect.
    penalty_factor : array-like of shape (n_features,) or dict, optional
        Multiplies each coefficient's whole penalty, and is not rescaled; 0 leaves it unpenalised. For a data frame, a
        dict gives factors by column name, and the other columns have 1.

    Attributes
    ----------
    C_, l1_ratio_ : float
    Cs_, l1_ratios_ : ndarray
    scores_, n_iter_ : ndarray of shape (n_folds, n_l1_ratios, n_Cs)
    coefs_paths_ : ndarray of shape (n_folds, n_l1_ratios, n_Cs, len(coef_), n_features + fit_intercept)
    classes_ : ndarray of shape (n_classes,)
        The labels that have any weight.
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    solver_ : str
        The method that ran.
    history_ : ndarray
        The cost per unit of weight after each iteration.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastml.linear_model import LogisticRegressionCV
    >>> X, y = load_iris(return_X_y=True)
    >>> LogisticRegressionCV(Cs=[0.01, 1, 10], scoring="neg_log_loss").fit(X, y).C_
    array([10., 10., 10.])
    """

    _rules: ClassVar = LogisticModel._rules | {
        "Cs": rules.integer(1) | rules.each(rules.POSITIVE | rules.INFINITY),
        "l1_ratios": rules.NONE | rules.each(rules.SHARE),
        "penalty": PENALTY,
        "refit": rules.FLAG,
        "use_legacy_attributes": rules.FLAG,
    }

    def __init__(
        self,
        *,
        Cs: int | Data = 10,
        l1_ratios: Data = None,
        penalty: str = "auto",
        cv: Any = None,
        scoring: str | Callable[..., float] | None = None,
        refit: bool = True,
        use_legacy_attributes: bool = True,
        dual: bool = False,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Mapping[Any, float] | str | None = None,
        random_state: Seed = None,
        solver: str = "auto",
        max_iter: int = 100,
        verbose: int = 0,
        n_jobs: int | None = None,
        multi_class: str = "multinomial",
        learning_rate: float = 0.01,
        penalty_factor: Data = None,
    ) -> None:
        self.Cs = Cs
        self.l1_ratios = l1_ratios
        self.penalty = penalty
        self.cv = cv
        self.scoring = scoring
        self.refit = refit
        self.use_legacy_attributes = use_legacy_attributes
        self.dual = dual
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.random_state = random_state
        self.solver = solver
        self.max_iter = max_iter
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.multi_class = multi_class
        self.learning_rate = learning_rate
        self.penalty_factor = penalty_factor

    def _search(self, joint: Objective, folds: list[Fold], metadata: dict[str, Any]) -> FoldResults:
        """The candidates are fitted to the classes' codes, with the class weights among the rows' own."""
        codes = joint.y.astype(np.intp)
        count = len(self.classes_)
        kind = _PathModel if count == 2 else _SoftmaxPathModel
        model = kind(penalty_factor=self._factors(), **{name: getattr(self, name) for name in SHARED_PARAMETERS})
        is_complete = all(np.bincount(codes[rows], minlength=count).all() for fold in folds for rows in fold)
        scoring = self.scoring
        if not (scoring is None or (is_complete and isinstance(scoring, str) and scoring in LABEL_FREE_SCORES)):
            scoring = partial(_score_by_label, check_scoring(model, scoring), self.classes_)
        found = evaluate(
            model,
            [{"l1_ratio": ratio, "C": C} for ratio in self.l1_ratios_.tolist() for C in self.Cs_.tolist()],
            joint.X,
            codes,
            folds,
            scoring,
            fit_params={} if joint.weights is None else {"sample_weight": joint.weights},
            score_params=metadata,
            keep=lambda fitted: (fitted.n_iter_.max(), _for_every_class(fitted, count)),
            running=Running(verbose=self.verbose, label=type(self).__name__),
        )
        shape = len(folds), len(self.l1_ratios_), len(self.Cs_)
        steps, paths = zip(*(kept for fold in zip(*found.kept, strict=True) for kept in fold), strict=True)
        return FoldResults(
            found.test["score"].T.reshape(shape), np.reshape(steps, shape), np.reshape(paths, shape + paths[0].shape)
        )

    def _ratios(self) -> Array:
        if self.penalty == "elasticnet" and self.l1_ratios is None:
            raise ValueError("penalty='elasticnet' needs l1_ratios, a list of numbers between 0 and 1; got None.")
        if self.penalty not in RATIOS:
            return np.array([0] if self.l1_ratios is None else self.l1_ratios, float)
        if self.l1_ratios is not None and not np.equal(self.l1_ratios, RATIOS[self.penalty]).all():
            warn(f"penalty={self.penalty!r} overrides l1_ratios={self.l1_ratios}, which has no effect.", UserWarning)
        return np.array([RATIOS[self.penalty]])

    def _read(self, X: Data, y: Data, sample_weight: Data) -> Rows:
        X = fit_features(self, X, finite=False)  # the folds need all rows at once
        return InMemory(Chunk(X, y, sample_weights(sample_weight, X.shape[0])))

    @fitting
    def fit(self, X: Data, y: Data, sample_weight: Data = None, **params: Any) -> Self:
        """Choose the penalty, and fit the model.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            Rows of zero weight are in no fold.
        **params
            ``groups`` for the splitter. Under scikit-learn's metadata routing, whatever it and the scorer ask for.

        Returns
        -------
        self
        """
        joint = cast(Objective, self._joint_objective(X, y, sample_weight))  # _read keeps the rows in memory
        routed = self._route("fit", sample_weights(sample_weight, len(joint.y)), params)
        self.Cs_ = np.logspace(-4, 4, self.Cs) if np.ndim(self.Cs) == 0 else np.array(self.Cs, float)
        self.l1_ratios_ = self._ratios()
        folds = split(self.cv, joint.X, joint.y, joint.weights, routed.splitter, classifier=True)
        scores, steps, paths = self._search(joint, folds, routed.scorer)

        fold_scores = scores.reshape(len(folds), -1)
        best = np.full(len(folds), mean_scores(fold_scores).argmax())
        if not self.refit:
            best = np.where(
                np.isnan(fold_scores).all(axis=1), best, np.nan_to_num(fold_scores, nan=-np.inf).argmax(axis=1)
            )
        seen = np.array([len(np.unique(joint.y[fold.train])) for fold in folds])
        fullest = np.flatnonzero(seen == seen.max())
        ratios, Cs = np.unravel_index(best[fullest], scores.shape[1:])
        W = paths[fullest, ratios, Cs].mean(axis=0)
        chosen = slice(1 if self.refit else None)
        C = float(self.Cs_[Cs[chosen]].mean())
        ratio = float(self.l1_ratios_[ratios[chosen]].mean())
        if self.refit:
            objectives = self._objectives(joint)
            self._train(objectives, penalty_of(C, ratio).with_factors(self._factors()), np.split(W, len(objectives)))
        else:
            self._keep(W, joint.X.dtype)
        self._keep_search(C, ratio, scores, steps, paths if self.fit_intercept else paths[..., :-1])
        return self

    def _keep_search(self, C: float, ratio: float, scores: Array, steps: Array, paths: Array) -> None:
        kept: tuple[Any, ...] = C, ratio, scores, steps, paths
        if self.use_legacy_attributes:
            scores, steps, paths = (one[:, 0] if self.l1_ratios is None else one.swapaxes(1, 2) for one in kept[2:])
            labels = self.classes_[-len(self.coef_) :].tolist()
            by_class = {label: paths[..., index, :] for index, label in enumerate(labels)}
            kept = (
                np.full(len(labels), C),
                np.full(len(labels), ratio),
                dict.fromkeys(labels, scores),
                steps[None],
                by_class,
            )
        self.C_, self.l1_ratio_, self.scores_, self.n_iter_, self.coefs_paths_ = kept

    def score(self, X: Data, y: Data, sample_weight: Data = None, **params: Any) -> float:
        """The score by ``scoring``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
        **params
            Under scikit-learn's metadata routing, whatever the scorer asks for.

        Returns
        -------
        float
        """
        if self.scoring is None and not params:
            return super().score(X, y, sample_weight)
        refuse_dask(X)
        X, vectors = take_columns(X, y=y, sample_weight=sample_weight)
        y, sample_weight = vectors.values()
        metadata = self._route("score", sample_weight, params).scorer
        return _score(check_scoring(self, self.scoring), self, X, y, metadata)
