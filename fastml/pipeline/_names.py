"""The names of the columns that reach a pipeline's model."""

import re
from collections import Counter
from typing import Any

from sklearn.compose import ColumnTransformer
from sklearn.pipeline import FeatureUnion


def encoded_names(transformers: list[Any]) -> list[str] | None:
    """With a branch's prefix only where two would otherwise be alike. None if the last step does not name its own."""
    names = None
    for step in transformers:
        names = _names_out(step, names)
    if names is None:
        return None
    branches = sorted({re.escape(name) for step in transformers for name in _branches(step)})
    if not branches:
        return list(names)
    prefixes = re.compile(f"(?:^|(?<= ))(?:(?:{'|'.join(branches)})__)+")  # a space parts the factors of a product
    short = [prefixes.sub("", name) for name in names]
    uses = Counter(["intercept", *short])
    return [brief if uses[brief] == 1 else full for brief, full in zip(short, names, strict=True)]


def _names_out(step: Any, names: Any) -> Any:
    try:
        return step.get_feature_names_out(names)
    except AttributeError:  # which is also how a composite says that one of its parts has no names
        return None


def _branches(step: Any) -> list[str]:
    """The names that this step, or one inside it, puts before its columns."""
    found = []
    for part in (step, *(step.get_params().values() if hasattr(step, "get_params") else ())):
        if isinstance(part, ColumnTransformer):
            found += ["remainder", *(name for name, _, _ in part.transformers)]
        elif isinstance(part, FeatureUnion):
            found += [name for name, _ in part.transformer_list]
    return found
