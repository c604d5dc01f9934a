"""Which implementation of the kernels runs, and on how many threads."""

from fastml._backend.dispatch import config, kernels
from fastml._backend.parity import ParityError
from fastml._backend.report import show_config

__all__ = ["ParityError", "config", "kernels", "show_config"]
