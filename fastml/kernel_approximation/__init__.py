"""Explicit features whose products approximate a kernel."""

from fastml._base.publishing import publish
from fastml.kernel_approximation._nystroem import Nystroem

__all__ = ["Nystroem"]

publish(__name__)
