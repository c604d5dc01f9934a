"""Dense coefficients that, after a fit on sparse X, also answer ``toarray``, as scikit-learn's sparse ones do."""

from typing import Any

import numpy as np
from scipy import sparse

from fastml._typing import Array


class _WithToarray(np.ndarray[Any, Any]):
    def toarray(self) -> Array:
        return np.array(self)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return np.asarray(self).__reduce_ex__(protocol)


class Coefficients:
    """The attribute. What the model holds and stores is a plain array."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, model: Any, owner: type) -> Any:
        if model is None:
            return self
        if self.name not in vars(model):
            raise AttributeError(f"{owner.__name__!r} object has no attribute {self.name!r}")
        values = vars(model)[self.name]
        fitted_on_sparse = sparse.issparse(vars(model).get("support_vectors_"))
        return values.view(_WithToarray) if fitted_on_sparse and isinstance(values, np.ndarray) else values

    def __set__(self, model: Any, values: Any) -> None:
        vars(model)[self.name] = np.asarray(values) if isinstance(values, _WithToarray) else values

    def __delete__(self, model: Any) -> None:
        del vars(model)[self.name]
