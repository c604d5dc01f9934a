"""The tables at the end of docs/differences.md hold exactly the differences from the peers' public names."""

import inspect
import re
from collections import defaultdict
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import fastml
from tests.every_estimator import catalogue

pytestmark = [pytest.mark.current_peer, pytest.mark.filterwarnings("ignore")]

PAGE = Path(__file__).parents[1] / "docs" / "differences.md"
# Settings under which a model has more fitted attributes. Each goes to every class that has all its parameters.
VARIANTS = [
    {"oob_score": True, "bootstrap": True},
    {"early_stopping": True},
    {"store_covariance": True},
    {"probability": True},
    {"fit_inverse_transform": True},
    {"compute_score": True},
    {"store_cv_results": True},
    {"use_legacy_attributes": True},
    {"average": True},
    {"kernel": "linear", "degree": 1},
    {"solver": "eigen"},
    {"solver": "lbfgs", "activation": "tanh"},
    {"max_categories": 2},
    {"add_indicator": True},
]


def counterparts():
    """Each of our public classes and functions with the peer's of the same path, by name."""
    packages = [name for name in fastml.__all__ if inspect.ismodule(getattr(fastml, name))]
    pairs = {}
    for package in [*packages, "metrics.pairwise"]:
        peer = "hmmlearn.hmm" if package == "hmm" else f"sklearn.{package}"
        if find_spec(peer.partition(".")[0]) is None or find_spec(peer) is None:
            continue
        ours, theirs = import_module(f"fastml.{package}"), import_module(peer)
        for name in ours.__all__:
            if callable(getattr(theirs, name, None)):
                pairs[name] = getattr(ours, name), getattr(theirs, name)
    return pairs


PAIRS = counterparts()


def parameters(function):
    found = {"**" if one.kind is one.VAR_KEYWORD else name: one for name, one in signature(function).items()}
    return {name: one for name, one in found.items() if name != "self"}


def signature(function):
    if function is fastml.linear_model.lasso_path:  # it hands its keywords on
        return {name: one for name, one in signature(fastml.linear_model.enet_path).items() if name != "l1_ratio"}
    return inspect.signature(function).parameters


def positional(found):
    return [name for name, one in found.items() if one.kind is one.POSITIONAL_OR_KEYWORD]


def signature_differences(ours, theirs, form="{}"):
    ours, theirs = parameters(ours), parameters(theirs)
    for name in theirs.keys() - ours.keys():
        yield "Absent", form.format(name)
    for name in ours.keys() - theirs.keys() - {"**"}:
        yield "Added", form.format(name)
    for name in ours.keys() & theirs.keys():
        default, peer_default = ours[name].default, theirs[name].default
        if repr(default) != repr(peer_default) and not np.array_equal(default, peer_default):  # NaN differs from itself
            yield "Other defaults", form.format(f"{name}={default!r}".replace("'", '"'))
    for place, name in enumerate(positional(theirs)):
        if name in ours and positional(ours)[place : place + 1] != [name]:
            yield "Other positions", form.format(name)


def methods(model):
    """Those that its settings allow, without ``set_*_request``, which follow from the others' arguments."""
    public = [name for name in dir(model) if not re.fullmatch(r"_.*|set_\w+_request", name) and hasattr(model, name)]
    found = {name: getattr(type(model), name, None) for name in public}
    return {name: method for name, method in found.items() if inspect.isroutine(method)}


def method_differences(ours, theirs):
    ours, theirs = methods(ours), methods(theirs)
    for name in theirs.keys() - ours.keys():
        yield "Absent", f"{name}()"
    for name in ours.keys() - theirs.keys():
        yield "Added", f"{name}()"
    for name in ours.keys() & theirs.keys():
        if (ours[name], theirs[name]) not in PAIRS.values():  # a `path` is compared as the function that it is
            yield from signature_differences(ours[name], theirs[name], name + "({})")


def shapes(model):
    """Of each fitted attribute, its dimensions, or None if it is None."""
    names = [name for name in dir(model) if name.endswith("_") and not name.startswith("_") and hasattr(model, name)]
    values = {name: getattr(model, name) for name in names}
    return {name: None if value is None else dimensions(value) for name, value in values.items()}


def dimensions(value):
    """The number of axes. Their lengths can follow from the route, as with the support vectors or the iterations."""
    return 1 if type(value) is list else getattr(value, "ndim", 0)


def fitted_differences(name, settings):
    X, y = catalogue.data(name, seed=0, n=60)
    X = pd.DataFrame(X.astype(int) if name == "CategoricalHMM" else X).add_prefix("x")
    settings = catalogue.SETTINGS.get(name, {}) | settings
    if name == "ColumnTransformer":
        settings = {"transformers": [("kept", "passthrough", [0])]}
    models = [clone(kind(**settings)) for kind in PAIRS[name]]
    for model in models:
        if "random_state" in model.get_params():
            model.set_params(random_state=0)
        model.fit(X, y)
    ours, theirs = map(shapes, models)
    for attribute in theirs.keys() - ours.keys():
        yield "Absent", attribute
    for attribute in ours.keys() - theirs.keys():
        yield "Added", attribute
    for attribute in ours.keys() & theirs.keys():
        if ours[attribute] != theirs[attribute]:
            yield "Other shapes", attribute
    yield from method_differences(*models)


def variants(name):
    taken = parameters(PAIRS[name][1]).keys()
    suited = [one for one in VARIANTS if one.keys() <= taken]
    return [{}] + [one for one in suited if one.get("solver") != "eigen" or name.endswith("DiscriminantAnalysis")]


def differences(name):
    ours, theirs = PAIRS[name]
    found = set(signature_differences(ours, theirs))
    if inspect.isclass(ours) and ours is not theirs:
        for settings in variants(name):
            found.update(fitted_differences(name, settings))
    return found


@cache
def listed():
    """What the page says of each name, as pairs of a table's heading and an entry."""
    section = PAGE.read_text().partition("\n## Names and defaults\n")[2]
    entries = defaultdict(set)
    for table in section.split("\n### ")[1:]:
        kind, *lines = table.splitlines()
        for row in [line for line in lines if line.startswith("| `")]:
            owners, names = [re.findall(r"`(.+?)`", cell) for cell in row.split("|")[1:3]]
            for owner in owners:
                entries[owner].update((kind, name) for name in names)
    return dict(entries)


@pytest.mark.parametrize("name", PAIRS)
def test_the_page_lists_each_difference_and_no_other(name):
    assert differences(name) == listed().get(name, set())


def test_the_page_speaks_only_of_names_that_have_a_counterpart():
    assert {"SVC", "enet_path", "silhouette_score", "Pipeline"} <= PAIRS.keys()
    assert listed().keys() <= PAIRS.keys() | {"GaussianHMM", "CategoricalHMM"}  # hmmlearn may not be installed


def test_each_kind_of_difference_is_noticed():
    def ours(X, weights=None, y=None, *, tol=0.1, missing=np.nan, rate=1): ...
    def theirs(X, y=None, *, tol=0.2, missing=np.nan, copy=True): ...

    assert set(signature_differences(ours, theirs)) == {
        ("Added", "weights"),
        ("Added", "rate"),
        ("Absent", "copy"),
        ("Other defaults", "tol=0.1"),
        ("Other positions", "y"),
    }


def test_only_the_tables_call_a_name_absent():
    """Nothing would hold such a sentence to the code."""
    prose = PAGE.read_text().partition("\n## Names and defaults\n")[0]
    assert not re.findall(r".*(?:(?:is|are) absent|[Tt]here (?:is|are) no `|`\w+` is not accepted).*", prose)
