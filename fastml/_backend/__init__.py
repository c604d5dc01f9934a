"""Which implementation of the kernels runs, and on how many threads."""

from fastml._backend.dispatch import config, kernels
from fastml._backend.parity import ParityError
from fastml._backend.report import show_config
from fastml._backend.threads import serial_blas, thread_limit, thread_map

__all__ = ["ParityError", "config", "kernels", "serial_blas", "show_config", "thread_limit", "thread_map"]
