"""How jobs are timed: by pytest-benchmark, in processes that take turns."""
