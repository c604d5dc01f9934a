"""SVC on all of Fashion-MNIST: ``python -m bench.fashion``."""

import resource
import time
import tracemalloc

import fastml
from bench.data import fashion


def main() -> None:
    data = fashion(60_000)
    tracemalloc.start()
    start = time.perf_counter()
    model = fastml.SVC(C=10).fit(data.X, data.y)
    fitted, peak = time.perf_counter(), tracemalloc.get_traced_memory()[1]
    accuracy = model.score(data.X_test, data.y_test)
    print(f"fit {fitted - start:.1f} s, predict {time.perf_counter() - fitted:.1f} s, test accuracy {accuracy:.4f}")
    print(
        f"{len(model.support_):,} support vectors; X {data.nbytes() / 2**20:.0f} MiB, fit {peak / 2**20:.0f} MiB more"
    )
    print(f"peak resident size of the process {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10:.0f} MiB")


if __name__ == "__main__":
    main()
