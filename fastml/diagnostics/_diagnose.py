"""Bias, variance, or an optimiser that has not converged."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Literal

import numpy as np
from sklearn.utils import check_random_state

from fastml._base import rules
from fastml._base.tables import Report, Table
from fastml._typing import Array, Data, Seed
from fastml.diagnostics._trials import Curve, Outcome, Trial, Trials, failure_of, has_diverged, last_step
from fastml.diagnostics._yardsticks import SCALED, constant, reference_models

# A difference in error matters if it is this share of the error itself, and this share of a constant model's.
OF_ERROR, OF_BASELINE = 0.2, 0.03
PATIENCE = 10  # times max_iter, to see whether more iterations help
# Parameters that set a model's flexibility: 1 if it rises with them, and -1 if it falls.
KNOBS = {"C": 1, "max_depth": 1, "n_neighbors": -1, "tau": -1, "span": -1, "alpha": -1, "n_estimators": 1}


@dataclass(frozen=True, repr=False, eq=False)
class Diagnosis(Report):
    """What :func:`diagnose` found.

    Attributes
    ----------
    verdict : {"high bias", "high variance", "not converged", "none"}
    evidence, remedies : list of str
    train_error, validation_error : float
    baseline_error : float
        A constant prediction's.
    reachable_error : float
        The given target, or the least validation error that any model tried has reached.
    learning_curve : Curve
    validation_curve : Curve or None
        None if no parameter was given or known.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastml import LogisticRegression, diagnostics
    >>> diagnostics.diagnose(LogisticRegression(), *load_iris(return_X_y=True)).verdict
    'none'
    """

    verdict: Literal["high bias", "high variance", "not converged", "none"]
    evidence: list[str]
    remedies: list[str]
    train_error: float
    validation_error: float
    baseline_error: float
    reachable_error: float
    learning_curve: Curve
    validation_curve: Curve | None

    def _parts(self) -> Iterable[Table | str]:
        yield f"Verdict: {self.verdict}"
        yield from (f"  {line}" for line in self.evidence)
        yield from (f"Try: {line}" for line in self.remedies)
        for curve in filter(None, [self.learning_curve, self.validation_curve]):
            yield from curve._parts()


def diagnose(
    model: Any,
    X: Data,
    y: Data,
    *,
    validation: tuple[Data, Data] | None = None,
    cv: Any = 5,
    groups: Data = None,
    scoring: Any = None,
    target_error: float | None = None,
    train_sizes: Data = (0.1, 0.2, 0.4, 0.7, 1.0),
    param_name: str | None = None,
    param_range: Data = None,
    shuffle: bool = True,
    n_jobs: int | None = None,
    random_state: Seed = 0,
) -> Diagnosis:
    """Say why a model is poor, with the evidence and what to try.

    Parameters
    ----------
    model : classifier, regressor or pipeline
        Only copies of it are fitted.
    X, y
        As its ``fit`` takes them.
    validation : (X_val, y_val), optional
        A fixed validation set, in place of cross-validation.
    cv : int or splitter, default=5
    groups : array-like of shape (n_samples,), optional
        Rows of one group stay in one fold.
    scoring : str or callable, optional
        One of scikit-learn's. By default, the mean squared error; or the error rate, balanced if a class is rare.
    target_error : float, optional
        An error that would be good enough, such as a person's. Without it, a few standard models are fitted to see what
        the data allows; those with kernels or powers see at most 4,000 rows.
    train_sizes : array-like, default=(0.1, 0.2, 0.4, 0.7, 1.0)
        For the learning curve: shares of the training rows, or whole counts.
    param_name : str, optional
    param_range : list, optional
        For the validation curve. By default, the model's own ``C``, ``alpha`` or the like, around its present value.
    shuffle : bool, default=True
        If False, the learning curve takes the first rows of each training fold.
    n_jobs : int, optional
        As for :class:`fastml.model_selection.GridSearchCV`. fastml's models use every core without it.
    random_state : int or RandomState, default=0

    Returns
    -------
    Diagnosis

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> from fastml import LogisticRegression, diagnostics
    >>> diagnostics.diagnose(LogisticRegression(), *make_circles(300, noise=0.05, random_state=0)).verdict
    'high bias'
    """
    (rules.NONE | rules.REAL).check("target_error", target_error)
    trials = Trials(model, X, y, validation, cv, groups, scoring, n_jobs, random_state)
    if shuffle:
        trials.shuffle(check_random_state(random_state))
    sizes = _sizes(train_sizes, trials)
    name, values = _settings(model, param_name, param_range)
    own, baseline = trials.run([Trial(model), constant(model)])
    if (failure := failure_of(own)) and not has_diverged(failure):
        raise failure
    if not failure and not np.isfinite(_mean(own)).all():
        raise ValueError(f"The {trials.metric} is undefined on some fold. Give more rows, or fewer folds.")
    learning = trials.curve("training rows", sizes, trials.run([Trial(model, size) for size in sizes]))
    varied = trials.run([Trial(model, settings={name: value}) for value in values])
    curve = trials.curve(name, values, varied) if len(values) else None

    reached = {f"{name}={_shown(value)}": _mean(folds)[1] for value, folds in zip(values, varied, strict=True)}
    if target_error is None:
        others = reference_models(model, trials)
        reached |= {rival: _mean(folds)[1] for rival, folds in zip(others, trials.run([*others.values()]), strict=True)}
    train, error = _mean(own)
    reached = {"this model": error} | {rival: found for rival, found in reached.items() if np.isfinite(found)}
    leader = min(reached, key=lambda rival: np.nan_to_num(reached[rival], nan=np.inf))
    goal = reached[leader] if target_error is None else target_error
    evidence = [
        f"The {trials.metric} is {train:.4g} in training and {error:.4g} in validation; a constant's is "
        f"{_mean(baseline)[1]:.4g}.",
        f"The best tried, {leader}, reaches {goal:.4g}." if target_error is None else f"The target is {goal:.4g}.",
    ]
    found = Diagnosis("none", evidence, [], train, error, _mean(baseline)[1], goal, learning, curve)
    if stalled := _stalled(found, model, trials, own):
        return stalled
    found = _judged(found, target_error is not None, trials)
    scaled = reached.get(SCALED, error)
    if found.verdict != "none" and _matters(error - scaled, error, found) and error - scaled > scaled - goal:
        rest = found.remedies if _matters(scaled - goal, scaled, found) else []
        return replace(found, remedies=[f"Scale the features, as StandardScaler does, for {scaled:.4g}.", *rest])
    return found


def _shown(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else repr(value)


def _mean(outcomes: list[Outcome]) -> tuple[float, float]:
    return float(np.mean([one.train for one in outcomes])), float(np.mean([one.validation for one in outcomes]))


def _sizes(train_sizes: Data, trials: Trials) -> Array:
    rules.each(rules.POSITIVE).check("train_sizes", train_sizes)
    sizes = np.asarray(train_sizes)
    most = min(len(train) for train, _ in trials.folds)
    sizes = np.ceil(sizes * most) if sizes.dtype.kind == "f" else sizes
    if sizes.max() > most:
        raise ValueError(f"train_sizes must be shares up to 1.0, or counts up to the {most} training rows.")
    return np.unique(sizes.astype(int))


def _settings(model: Any, name: str | None, values: Data) -> tuple[str, list[Any]]:
    """The parameter to vary, and its values."""
    prefix = last_step(model)[0]
    params = model.get_params()
    known = (prefix + knob for knob in KNOBS if rules.POSITIVE.allows(params.get(prefix + knob)))
    name = name or next(known, "")
    if (name or values is not None) and name not in params:
        raise ValueError(f"param_name must name one of the model's parameters: {', '.join(params)}.")
    if values is not None or not name:
        return name, [] if values is None else list(values)
    if not rules.POSITIVE.allows(now := params[name]):
        raise ValueError(f"Give param_range, since {name} is now {now!r}.")
    if name.endswith(("C", "alpha")):
        usual = -round(np.log10(now))  # a penalty that is far off needs a wider range, to reach past 1
        low, high = min(-3, usual - 2), max(3, usual + 2)
        return name, (now * 10.0 ** np.union1d(np.linspace(low, high, min(high - low + 1, 9)).round(), 0)).tolist()
    around = float(now) * 2.0 ** np.arange(-2, 4)
    return name, (np.unique(np.ceil(around).astype(int)) if isinstance(now, Integral) else around).tolist()


def _matters(difference: float, error: float, found: Diagnosis) -> bool:
    return bool(difference > max(OF_ERROR * abs(error), OF_BASELINE * abs(found.baseline_error)))


def _stalled(found: Diagnosis, model: Any, trials: Trials, own: list[Outcome]) -> Diagnosis | None:
    """Running out of iterations is the fault unless many more of them end at the same error."""
    prefix, last = last_step(model)
    scaling = "Scale the features, for example with StandardScaler."
    if failure := failure_of(own):
        remedies = ["Lower the learning rate; learning_rate_sweep finds one.", scaling]
        return replace(found, verdict="not converged", evidence=[str(failure)], remedies=remedies)
    if not any(one.unconverged for one in own):
        return None
    evidence = "The optimiser stopped before it had converged."
    if (limit := getattr(last, "max_iter", None) or 0) > 0:
        (longer,) = trials.run([Trial(model, settings={f"{prefix}max_iter": PATIENCE * limit})])
        gain = found.validation_error - _mean(longer)[1]
        gap = found.train_error - found.reachable_error
        stuck = any(one.unconverged for one in longer) and _matters(gap, found.train_error, found)
        if not (stuck or _matters(gain, found.validation_error / 4, found)):
            return None
        evidence += (
            f" With max_iter={PATIENCE * limit}, the errors are {_mean(longer)[0]:.4g} and {_mean(longer)[1]:.4g}."
        )
    remedies = [f"Raise {prefix}max_iter.", scaling]
    if getattr(last, "solver", "sgd") in ("gd", "sgd", "adam"):
        remedies.append("Change the learning rate; learning_rate_sweep finds one.")
    return replace(found, verdict="not converged", evidence=[*found.evidence, evidence], remedies=remedies)


def _turn(found: Diagnosis, direction: int) -> list[str]:
    """The validation curve's advice, if it has any that makes the model more (1) or less (-1) flexible."""
    if (curve := found.validation_curve) is None:
        return []
    best = np.nanmin(curve.validation.mean(axis=1), initial=np.inf)
    if _matters(4 * (found.validation_error - best), found.validation_error, found):
        return [f"Set {curve.name}={_shown(curve.best)}, which gives {best:.4g}."]
    knob = KNOBS.get(curve.name.rpartition("__")[2])
    edge = (
        knob and curve.best == curve.values[0 if knob * direction < 0 else -1] and best < 0.99 * found.validation_error
    )
    return [f"Take {curve.name} beyond {_shown(curve.best)}."] if edge else []


def _judged(found: Diagnosis, targeted: bool, trials: Trials) -> Diagnosis:
    train = found.train_error
    error = found.validation_error
    goal = found.reachable_error
    bias, variance = train - goal, error - train
    if targeted:
        biased, varying = error > goal and bias >= variance, error > goal and bias < variance
    else:
        useless = found.baseline_error > 0 and not _matters(
            found.baseline_error - train, found.baseline_error / 4, found
        )
        biased = useless or (_matters(bias, train, found) and bias > trials.sampling_margin(train, goal))
        varying = _matters(variance, error, found)
        variance -= trials.sampling_margin(error, train)  # the rest may be sampling error
        varying = varying and variance > 0
    if biased and not (varying and variance > bias):
        evidence = "The model does not fit even its training rows, so more of them will not help."
        remedies = [*_turn(found, 1), "Add features: new measurements, or products and powers of these."]
        if _matters(bias, train, found):
            remedies.append("Use a more flexible model: a kernel, or more hidden units.")
        return replace(found, verdict="high bias", evidence=[*found.evidence, evidence], remedies=remedies)
    if not varying:
        return found
    evidence = "The model fits its training rows much better than others."
    remedies = _turn(found, -1)
    errors = found.learning_curve.validation.mean(axis=1)
    if _matters(4 * (errors[max(0, len(errors) - 3)] - errors[-1]), error, found):
        remedies.append("Get more rows: the validation error is still falling.")
    remedies.append("Use fewer features, or a less flexible model.")
    return replace(found, verdict="high variance", evidence=[*found.evidence, evidence], remedies=remedies)
