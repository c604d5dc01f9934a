"""Results and functions are stored under public paths, and those that release 0.2.0 stored keep opening.

Running this file under that release wrote ``results-0.2.0/``. It never replaces a stored file.
"""

import pickle
import pickletools
import pkgutil
import sys
from collections.abc import Sequence
from dataclasses import asdict, is_dataclass
from importlib import import_module
from pathlib import Path

import gymnasium
import pytest
from numpy.testing import assert_equal
from sklearn.base import BaseEstimator
from sklearn.datasets import load_iris

import fastml
from fastml import association, diagnostics, mdp

STORED = Path(__file__).parent / "results-0.2.0"
INTERNAL = {"reference", "selfcheck"}
NAMES = [one.name for one in pkgutil.iter_modules(fastml.__path__) if one.name[0] != "_" and one.name not in INTERNAL]
MODULES = ["fastml", "fastml.metrics.pairwise", *(f"fastml.{name}" for name in NAMES)]
EXPORTS = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in map(import_module, MODULES)
    for name in module.__all__
    if callable(getattr(module, name)) and not getattr(module, name).__module__.startswith("sklearn.")  # re-exported
}


def make_results():
    """One of each public class that is not an estimator, by its name."""
    X, y = load_iris(return_X_y=True)
    X, y = X[::3, :2], y[::3]
    baskets = [[2, 3], [2, 3, 4], [2], [5]]
    diagnosis = diagnostics.diagnose(fastml.Ridge(), X, y, cv=2, target_error=0.1)
    ablation = diagnostics.ablation(fastml.Ridge(), X, y, cv=2)
    errors = diagnostics.error_analysis(fastml.GaussianNB().fit(X, y), X, y)
    itemsets = association.frequent_itemsets(baskets)
    rules = association.association_rules(baskets)
    results = [
        *(diagnosis, diagnosis.learning_curve, ablation, ablation.parts[0]),
        *(errors, errors.worst[0], errors.confusions[0], errors.groups[0]),
        *(itemsets, itemsets[0], rules, rules[0]),
        diagnostics.learning_rate_sweep(fastml.LinearRegression(solver="gd", max_iter=5), X, y, [0.01]),
        fastml.LinearRegression().fit(X, y).summary(),
        fastml.model_selection.bootstrap(fastml.Ridge(), X, y, n_resamples=5, random_state=0),
        fastml.ensemble.Stump(0, 0.5, 0, 1),
        fastml.DecisionTreeClassifier().fit(X, y).tree_,
        fastml.GaussianHMM(random_state=0).fit(X).monitor_,
        fastml.GaussianHMM(random_state=0).fit(X).forecast(X),
        fastml.CategoricalHMM(random_state=0).fit(y[:, None]).forecast([[0]]),
        fastml.CategoricalHMM(random_state=0).fit(y[:, None]).stream(),
        fastml.ParityError("a message"),
        fastml.UnsupportedError("a message"),
        mdp.value_iteration([[[1]]], [1]),
        mdp.q_learning(gymnasium.make("FrozenLake-v1"), 3, random_state=0),
    ]
    return {type(result).__name__: result for result in results}


def contents(result):
    """All that it says, in built-in types and arrays."""
    if is_dataclass(result):
        return contents(asdict(result))
    if isinstance(result, fastml.tree.Tree | BaseEstimator):
        return contents(result.__getstate__())
    if isinstance(result, dict):
        return {name: contents(value) for name, value in result.items()}
    if isinstance(result, Sequence) and not isinstance(result, str):
        return list(map(contents, result))
    return result.args if isinstance(result, Exception) else result


def modules_named(stored):
    return {text for _, text, _ in pickletools.genops(stored) if isinstance(text, str) and text.startswith("fastml")}


@pytest.fixture(scope="module")
def results():
    return make_results()


@pytest.fixture(params=["as they are", "regrouped"])
def private_modules(request, monkeypatch):
    """When regrouped, none of the private modules that the stored files name is left."""
    if request.param == "regrouped":
        from fastml._base.publishing import publish

        named = set().union(*(modules_named(path.read_bytes()) for path in STORED.glob("*.pickle")))
        gone = [name for name in named if "._" in name]
        for name in gone:
            monkeypatch.delitem(sys.modules, name)
        for name in MODULES:
            publish(name)
        assert {sys.modules[name].__name__ for name in gone} <= set(MODULES)


def test_every_export_is_stored_under_a_public_path():
    assert {name: one.__module__ for name, one in EXPORTS.items() if one.__module__ not in MODULES} == {}
    assert pickle.loads(pickle.dumps(EXPORTS)) == EXPORTS


def test_every_class_of_result_is_tried(results):
    classes = [one for one in EXPORTS.values() if isinstance(one, type) and not issubclass(one, BaseEstimator)]
    assert set(results) == {one.__name__ for one in classes}


def test_results_hold_nothing_private(results):
    stored = pickle.dumps(results)
    assert modules_named(stored) <= set(MODULES)
    assert_equal(contents(pickle.loads(stored)), contents(results))


def test_fitted_attributes_hold_nothing_private():
    """Properties are not part of a stored model, but users store what they return."""
    for path in STORED.parent.glob("format-*/*.pickle"):
        model, _ = pickle.loads(path.read_bytes())
        fitted = [getattr(model, name, None) for name in dir(model) if name.endswith("_") and name[0] != "_"]
        assert modules_named(pickle.dumps(fitted)) <= set(MODULES), path


@pytest.mark.usefixtures("private_modules")
def test_what_the_release_stored_opens_whole(results):
    opened = {path.stem: pickle.loads(path.read_bytes()) for path in STORED.glob("*.pickle")}
    functions = opened.pop("functions")
    assert functions == {name: EXPORTS[name] for name in functions}
    assert len(opened) == 19
    for name, (result, expected) in opened.items():
        assert type(result) is type(results[name])
        found = contents(result)
        if name == "Summary":  # it has gained fields, which take their defaults
            assert (found["cov_type"], result.infinite, len(result.to_frame())) == ("nonrobust", (), 3)
            found = {field: found[field] for field in expected}
        assert_equal(found, expected)
        assert repr(result)


if __name__ == "__main__":
    STORED.mkdir(exist_ok=True)
    files = {name: (result, contents(result)) for name, result in make_results().items()}
    files["functions"] = {name: one for name, one in EXPORTS.items() if not isinstance(one, type)}
    for name, value in files.items():
        if not (path := STORED / f"{name}.pickle").exists():
            path.write_bytes(pickle.dumps(value, protocol=5))
