"""Finding the candidates of a search that can share work."""

from collections.abc import Iterable, Mapping
from typing import Any

from fastml._base.search.protocol import Model
from fastml._typing import Data


def siblings(models: Iterable[Model], *names: str) -> list[list[Model]]:
    """The models, in groups within which these attributes are equal."""
    groups: list[tuple[list[Any], list[Model]]] = []
    for model in models:
        values = [getattr(model, name) for name in names]
        for known, group in groups:
            if known == values:
                group.append(model)
                break
        else:
            groups.append((values, [model]))
    return [group for _, group in groups]


def learned(model: Any) -> dict[str, Any]:
    """What a model has recorded so far, beside its parameters. Its siblings can take that over."""
    parameters = model.get_params(deep=False)
    return {name: value for name, value in vars(model).items() if name not in parameters}


def adopt(model: Any, state: Mapping[str, Any]) -> None:
    """Give a model what a sibling has ``learned``."""
    vars(model).update(state)


def takes_only_weights(y: Data, params: Mapping[str, Any]) -> bool:
    """Whether a fit is given at most ``sample_weight``, and no name of a column in place of a vector."""
    return params.keys() <= {"sample_weight"} and not any(isinstance(value, str) for value in (y, *params.values()))
