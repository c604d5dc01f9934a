"""How fastml's time and memory follow threads and rows: ``python -m bench.scaling [GROUP|NAME ...]``."""

import sys
import time
import tracemalloc
import warnings

import fastml
from bench.entrants import Job
from bench.workloads import select

SECONDS = 4  # spent on each comparison, in turns


def best_times(*jobs: tuple[Job, int]) -> list[float]:
    """For each (job, threads)."""
    best, started, turns = [float("inf")] * len(jobs), time.perf_counter(), 0
    while turns < 2 or time.perf_counter() - started < SECONDS:
        turns += 1
        for index, (job, threads) in enumerate(jobs):
            with fastml.config(n_threads=threads):
                start = time.perf_counter()
                result = job()
                best[index] = min(best[index], time.perf_counter() - start)
                del result
    return best


def working_memory(job: Job) -> tuple[float, int]:
    """The peak in MiB beyond the input and the result, and the iterations. Kernels take their scratch from NumPy."""
    tracemalloc.start()
    result = job()
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return (peak - kept) / 2**20, result.n_iter_ if isinstance(result, fastml.KMeans) else 1


def main(prefixes: list[str]) -> None:
    warnings.simplefilter("ignore")
    print("| Name | 2 threads over 1 | Rows | Time | X, MiB | Working memory, MiB |\n|---|---|---|---|---|---|")
    for name, workload in select(prefixes).items():
        factor = 3 if name.startswith(("sv", "one-row", "lowess", "kernel")) else 10  # their work is quadratic in rows
        small, large = workload.data(workload.rows), workload.data(factor * workload.rows)
        job, large_job = workload.entrants["fastml"](small), workload.entrants["fastml"](large)
        alone, together = best_times((job, 1), (job, 2))
        before, after = best_times((job, 2), (large_job, 2))
        (memory, steps), (large_memory, large_steps) = working_memory(job), working_memory(large_job)
        growth = f"{after / before:.1f}x" + (f" ({steps} to {large_steps} steps)" if steps != large_steps else "")
        sizes = f"{small.nbytes() / 2**20:,.0f} to {large.nbytes() / 2**20:,.0f} | {memory:,.1f} to {large_memory:,.1f}"
        print(f"| `{name}` | {alone / together:.2f}x | {factor}x | {growth} | {sizes} |", flush=True)
        del small, large, job, large_job


if __name__ == "__main__":
    main(sys.argv[1:])
