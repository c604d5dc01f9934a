"""Baselines: a constant, and a few models that need no tuning and show what the data allows."""

from math import comb
from typing import Any

from sklearn.base import clone, is_classifier
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, MaxAbsScaler, PolynomialFeatures, StandardScaler

from fastml._base.input.features import as_matrix
from fastml._typing import Data, Matrix
from fastml.diagnostics._trials import Trial, Trials
from fastml.ensemble import AdaBoostClassifier
from fastml.linear_model import LogisticRegression, RidgeCV
from fastml.svm import SVC, SVR

KERNEL_ROWS = 4000  # that a kernel machine is trained on, at most
KERNEL_STEPS = 200_000
MOST_TERMS = 70  # of a polynomial; with few columns and few rows it follows a curve that a kernel misses
SCALED = "this model on scaled features"


def constant(model: Any) -> Trial:
    return Trial(DummyClassifier() if is_classifier(model) else DummyRegressor())


def _numbers(model: Any, X: Data, y: Data) -> tuple[list[Any], Matrix]:
    """The steps that make numbers of X, and those numbers."""
    try:
        return [], as_matrix(X)
    except (ValueError, TypeError):
        if not isinstance(model, Pipeline):
            raise
        return [clone(model[:-1])], as_matrix(clone(model[:-1]).fit_transform(X, y))


def reference_models(model: Any, trials: Trials) -> dict[str, Trial]:
    """By how a report names them. There are none if X cannot be made numbers."""
    try:
        front, numbers = _numbers(model, trials.X, trials.y)
    except (ValueError, TypeError):
        return {}
    dense = not hasattr(numbers, "nnz")
    scaler = StandardScaler() if dense else MaxAbsScaler()

    def trial(estimator: Any, rows: int | None = None) -> Trial:
        if trials.y.ndim > 1:
            estimator = (MultiOutputClassifier if is_classifier(model) else MultiOutputRegressor)(estimator)
        return Trial(make_pipeline(*front, FunctionTransformer(as_matrix), scaler, estimator), rows)

    if not is_classifier(model):
        kernels = {
            C: TransformedTargetRegressor(SVR(C=C, max_iter=KERNEL_STEPS), transformer=StandardScaler())
            for C in (1, 30)
        }
        found = {"ridge regression": trial(RidgeCV([1e-3, 1, 1e3]))}
        for degree in (2, 3):
            if comb(numbers.shape[1] + degree, degree) <= MOST_TERMS:
                curve = make_pipeline(PolynomialFeatures(degree, include_bias=False), RidgeCV([1e-3, 0.1, 10, 1e3]))
                found[f"a polynomial of degree {degree}"] = trial(curve, KERNEL_ROWS)
    else:
        balance = "balanced" if trials.scoring == "balanced_accuracy" else None
        chances = callable(trials.scoring) or any(word in trials.scoring for word in ("log_loss", "brier", "_ov"))
        settings: Any = {"class_weight": balance, "probability": chances, "max_iter": KERNEL_STEPS, "random_state": 0}
        kernels = {C: SVC(C=C, **settings) for C in (1, 30)}
        found = {
            "logistic regression": trial(LogisticRegression(class_weight=balance)),
            "AdaBoost": trial(AdaBoostClassifier()),
        }
    before, last = ([clone(model[:-1])], model[-1]) if isinstance(model, Pipeline) and len(model) > 1 else ([], model)
    found[SCALED] = Trial(make_pipeline(*before, StandardScaler(with_mean=dense and not before), last))
    return found | {f"an RBF machine with C={C}": trial(machine, KERNEL_ROWS) for C, machine in kernels.items()}
