"""SVC on all of Fashion-MNIST: ``python -m bench.fashion``."""

import resource
import tracemalloc
from typing import Any

from bench.harness.jobs import WorkloadJob
from bench.harness.worker import Worker

ROWS = 60_000


def _memory(job: WorkloadJob, _: Any) -> str:
    tracemalloc.start()
    model = job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    sizes = f"X {job.data.nbytes() / 2**20:.0f} MiB, fit {peak / 2**20:.0f} MiB more"
    return f"{len(model.support_):,} support vectors; {sizes}; the process peaks at {resident / 2**10:.0f} MiB"


def _accuracy(job: WorkloadJob, labels: Any) -> float:
    return 1 - job.workload.measure.loss(labels, job.data)


def main() -> None:
    with Worker() as worker:
        worker.prepare(WorkloadJob, "svc-fashion", "fastml", ROWS)
        print(worker.inspect(_memory))
        print(f"fit {worker.turn():.1f} s")
        worker.prepare(WorkloadJob, "svc-predict", "fastml", ROWS)
        print(f"predict {worker.turn():.1f} s, test accuracy {worker.inspect(_accuracy):.4f}")


if __name__ == "__main__":
    main()
