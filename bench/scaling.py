"""How fastml's time and memory follow threads and rows: ``python -m bench.scaling [GROUP|NAME ...]``."""

import sys
import tracemalloc
from contextlib import ExitStack
from typing import Any

import fastml
from bench.harness.jobs import WorkloadJob
from bench.harness.worker import Worker
from bench.workloads import select

PUBLISHED = ["linreg-tall", "kmeans-mid", "svc-binary", "mlp-small", "gmm", "hmm", "search-logistic"]
FACTOR = 3  # of the rows
TURNS = 3
TURN_SECONDS = 0.3  # a quick job is repeated for this long in each turn


class _OnThreads(WorkloadJob):
    def __init__(self, name: str, rows: int, threads: int) -> None:
        super().__init__(name, "fastml", rows)
        self.call = fastml.config(n_threads=threads)(self.call)


def _footprint(job: WorkloadJob, _: Any) -> tuple[float, float, int]:
    """X's MiB, the peak beyond the input and the result, and the iterations. Kernels take their scratch from NumPy."""
    tracemalloc.start()
    result = job()
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return job.data.nbytes() / 2**20, (peak - kept) / 2**20, result.n_iter_ if isinstance(result, fastml.KMeans) else 1


def main(prefixes: list[str]) -> None:
    print(f"| Name | 2 threads over 1 | Time for {FACTOR} times the rows | X, MiB | Working memory, MiB |")
    print("|---" * 5 + "|")
    for name, workload in select(prefixes or PUBLISHED).items():
        with ExitStack() as stack:
            workers = []
            for rows, threads in [(workload.rows, 1), (workload.rows, 2), (FACTOR * workload.rows, 2)]:
                workers.append(stack.enter_context(Worker()))
                workers[-1].start_preparing(_OnThreads, name, rows, threads)
            for worker in workers:
                worker.wait()
            turns = [[worker.turn(TURN_SECONDS) for worker in workers] for _ in range(TURNS)]
            size, memory, steps = workers[1].inspect(_footprint)
            large_size, large_memory, large_steps = workers[2].inspect(_footprint)
        alone, together, large = map(min, zip(*turns, strict=True))
        growth = f"{large / together:.1f}x" + (f" ({steps} to {large_steps} steps)" if steps != large_steps else "")
        sizes = f"{size:,.0f} to {large_size:,.0f} | {memory:,.1f} to {large_memory:,.1f}"
        print(f"| `{name}` | {alone / together:.2f}x | {growth} | {sizes} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
