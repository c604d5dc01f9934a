"""An estimator that keeps a neighbour search."""

from typing import Any

from fastml._base.alignment import realigned
from fastml._base.estimator import Estimator
from fastml._solvers.search import Search


class Searching(Estimator):
    """A stored model holds only the search's arguments, so that a later release is free to lay out its tree anew."""

    _search: Search

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | ({"_search": self._search.arguments} if hasattr(self, "_search") else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state | ({"_search": Search(*realigned(state["_search"]))} if "_search" in state else {}))
