"""A whole job by fastml and by scikit-learn: from a data frame, through a pipeline and a search, to a prediction.

The table ships with scikit-learn. It has 442 diabetes patients, and how far each one's disease went in a year
(Efron, Hastie, Johnstone and Tibshirani, 2004). fastml does not need pandas; without it, the table is an array.
"""

from importlib.util import find_spec
from time import perf_counter
from types import ModuleType
from typing import Any

import sklearn.compose
import sklearn.model_selection
import sklearn.pipeline
import sklearn.preprocessing
import sklearn.svm
from sklearn.datasets import load_diabetes

import fastml

GRID = {"svr__C": [10, 30, 100, 300], "svr__gamma": [0.003, 0.01, 0.03, 0.1]}
SEX = 1  # the column that holds a category
RUNS = 2  # the first also loads code and starts processes

X, y = load_diabetes(return_X_y=True, as_frame=find_spec("pandas") is not None, scaled=False)
X_train, X_test, y_train, y_test = sklearn.model_selection.train_test_split(X, y, random_state=1)


def search(library: ModuleType, n_jobs: int | None) -> Any:
    """The calls are the same in both libraries."""
    encode = library.compose.make_column_transformer(
        (library.preprocessing.OneHotEncoder(), [SEX]), remainder=library.preprocessing.StandardScaler()
    )
    model = library.pipeline.make_pipeline(encode, library.svm.SVR())
    return library.model_selection.GridSearchCV(model, GRID, n_jobs=n_jobs).fit(X_train, y_train)


def report(name: str, library: ModuleType, n_jobs: int | None = None) -> float:
    """Print the job's best time and its answers, and return the time."""
    times = []
    for _ in range(RUNS):
        start = perf_counter()
        model = search(library, n_jobs)
        predictions = model.predict(X_test)
        times.append(perf_counter() - start)
    answers = f"R2 {model.score(X_test, y_test):.3f}  predicts {predictions[0]:.1f}  with {model.best_params_}"
    print(f"{name:24}{1000 * min(times):6.0f} ms  {answers}", flush=True)
    return min(times)


def main() -> None:
    print(f"Encode, scale and search 16 SVMs x 5 folds on {len(X_train)} patients; then predict {len(X_test)} more.\n")
    ours = report("fastml", fastml)
    theirs = min(report("scikit-learn", sklearn), report("scikit-learn, n_jobs=-1", sklearn, -1))
    print(f"\nfastml is {theirs / ours:.1f} times as fast as scikit-learn at its best.")


if __name__ == "__main__":
    main()
