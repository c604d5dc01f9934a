"""Train fastml's five core models on real data that ships with scikit-learn, and compare each with scikit-learn's."""

import warnings
from collections.abc import Callable
from timeit import repeat
from types import ModuleType
from typing import Any

import numpy as np
import sklearn.cluster
import sklearn.linear_model
import sklearn.metrics
import sklearn.neural_network
import sklearn.svm
from sklearn.datasets import load_diabetes, load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split

import fastml

patients, progress = load_diabetes(return_X_y=True, scaled=False)
images, digits = load_digits(return_X_y=True)
images = images / 16
train, test, train_digits, test_digits = train_test_split(images, digits, random_state=0)


def accuracy(model: Any) -> str:
    return f"accuracy {model.score(test, test_digits):.3f}"


# Each job takes the library, since the calls are the same in both, and comes with a way to judge its result.
JOBS: dict[str, tuple[Callable[[ModuleType], Any], Callable[[Any], str]]] = {
    "LinearRegression": (
        lambda library: library.linear_model.LinearRegression().fit(patients, progress),
        lambda model: f"R2 {model.score(patients, progress):.3f}",
    ),
    "rbf_kernel": (
        lambda library: library.metrics.pairwise.rbf_kernel(images, gamma=0.1),
        lambda kernel: f"mean {np.mean(kernel):.5f}",
    ),
    "SVC": (lambda library: library.svm.SVC(C=10).fit(train, train_digits), accuracy),
    "KMeans": (
        lambda library: library.cluster.KMeans(10, n_init=3, random_state=0).fit(images),
        lambda model: f"inertia {model.inertia_:.1f}",
    ),
    "MLPClassifier": (
        lambda library: library.neural_network.MLPClassifier(max_iter=60, random_state=0).fit(train, train_digits),
        accuracy,
    ),
}


def timed(job: Callable[[ModuleType], Any], library: ModuleType) -> float:
    return 1000 * min(repeat(lambda: job(library), number=1, repeat=5))


def main() -> None:
    warnings.simplefilter("ignore", ConvergenceWarning)  # sixty epochs are enough for a demonstration
    fastml.show_config()
    ours = {name: (judge(job(fastml)), timed(job, fastml)) for name, (job, judge) in JOBS.items()}
    print(f"\n{'':18}{'fastml':27}{'scikit-learn':27}{'speed-up':10}against the NumPy twins")
    for name, (job, judge) in JOBS.items():
        (quality, time), peer_quality, peer_time = ours[name], judge(job(sklearn)), timed(job, sklearn)
        with fastml.config(backend="checked"):
            job(fastml)  # raises ParityError on any mismatch
        row = f"{name:18}{quality:15}{time:7.2f} ms  {peer_quality:15}{peer_time:7.2f} ms"
        print(f"{row}  {peer_time / time:6.1f}x   agrees")


if __name__ == "__main__":
    main()
