"""Ridge regression in the feature space of a kernel."""

from fastml._base.publishing import publish
from fastml.kernel_ridge._kernel_ridge import KernelRidge

__all__ = ["KernelRidge"]

publish(__name__)
