"""How each library does a job. An entrant does its untimed set-up, and returns the call to time."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from itertools import pairwise
from types import SimpleNamespace
from typing import Any

import numpy as np

from bench.workloads.data import Data

Job = Callable[[], Any]
Entrant = Callable[[Data], Job]

PATIENT = {"max_iter": 5000, "tol": 1e-5}  # with which a peer's L-BFGS or Newton-CG converges


def _find(library: str, path: str) -> Any:
    module, _, name = path.rpartition(".")
    return getattr(import_module(f"{library}.{module}"), name)


def fit(library: str, path: str, params: dict[str, Any], data: Data) -> Job:
    estimator = _find(library, path)
    return lambda: estimator(**params).fit(data.X, data.y)


def predict(library: str, path: str, params: dict[str, Any], data: Data) -> Job:
    return partial(fit(library, path, params, data)().predict, data.X_test)


def predict_singly(library: str, path: str, params: dict[str, Any], data: Data) -> Job:
    model, rows = fit(library, path, params, data)(), np.split(data.X_test[:2000], 2000)
    return lambda: np.concatenate([model.predict(row) for row in rows])


def same_call(path: str, how: Callable[..., Job] = fit, *, intel: bool = True, **params: Any) -> dict[str, Entrant]:
    return {name: partial(how, name, path, params) for name in ["fastml", "sklearn", *["sklearnex"] * intel]}


def to_convergence(path: str, solvers: list[str], params: dict[str, Any], **others: Entrant) -> dict[str, Entrant]:
    """fastml on its defaults; scikit-learn's solvers with the iterations and tolerance that convergence takes."""
    patient = params | PATIENT
    entrants: dict[str, Entrant] = {
        "fastml": partial(fit, "fastml", path, params),
        "sklearn": partial(fit, "sklearn", path, patient),
    }
    for name in solvers:
        settings = params if name == "newton-cholesky" else patient  # it converges on its defaults
        entrants[f"sklearn-{name}"] = partial(fit, "sklearn", path, settings | {"solver": name})
    return entrants | others


def by_glum(family: str, alpha: float, data: Data) -> Job:
    model = import_module("glum").GeneralizedLinearRegressor
    return lambda: model(family=family, alpha=alpha).fit(data.X, data.y)


def by_skglm(alpha: float, data: Data) -> Job:
    model = import_module("skglm").Lasso
    model(alpha=alpha).fit(data.X[:50], data.y[:50])  # it compiles itself in its first fit
    return lambda: model(alpha=alpha).fit(data.X, data.y)


def _rbf(library: str, data: Data) -> Job:
    return partial(_find(library, "metrics.pairwise.rbf_kernel"), data.X, data.X_test, gamma=1 / 64)


def _rbf_by_torch(data: Data) -> Job:
    """The norms ride in two extra columns, so that it takes one product and one exponential in place."""
    torch = import_module("torch")
    X, Y = torch.tensor(data.X), torch.tensor(data.X_test)

    def job() -> Any:
        left = torch.column_stack([X / 32, X.square().sum(1) / -64, torch.ones(len(X))])
        right = torch.column_stack([Y, torch.ones(len(Y)), Y.square().sum(1) / -64])
        return torch.mm(left, right.T).exp_().numpy()

    return job


RBF: dict[str, Entrant] = {
    "fastml": partial(_rbf, "fastml"),
    "sklearn": partial(_rbf, "sklearn"),
    "torch": _rbf_by_torch,
}


def lloyd_steps(k: int, steps: int) -> dict[str, Entrant]:
    """Exact steps over all rows, from the same distinct rows."""

    def start(data: Data) -> Any:
        rng = np.random.default_rng(0)
        rows = data.X[rng.choice(data.X.shape[0], min(3 * k, data.X.shape[0]), replace=False)]
        return rng.permutation(np.unique(rows if isinstance(rows, np.ndarray) else rows.toarray(), axis=0))[:k]

    def estimator(library: str, algorithm: str, data: Data) -> Job:
        params = {
            "n_clusters": k,
            "init": start(data),
            "n_init": 1,
            "max_iter": steps,
            "tol": 0,
            "algorithm": algorithm,
        }
        return fit(library, "cluster.KMeans", params, data)

    def by_faiss(data: Data) -> Job:
        if not isinstance(data.X, np.ndarray) or data.X.dtype != np.float32:
            raise NotImplementedError("faiss takes only dense float32")
        faiss = import_module("faiss")
        centers = start(data)

        def job() -> Any:
            model = faiss.Kmeans(centers.shape[1], k, niter=steps, max_points_per_centroid=len(data.X))
            model.train(data.X, init_centroids=centers)
            return SimpleNamespace(cluster_centers_=model.centroids, labels_=model.assign(data.X)[1])

        return job

    entrants: dict[str, Entrant] = {
        name: partial(estimator, name, "lloyd") for name in ("fastml", "sklearn", "sklearnex")
    }
    return entrants | {"sklearn-elkan": partial(estimator, "sklearn", "elkan"), "faiss": by_faiss}


def adam_epochs(hidden: tuple[int, ...], batch: int, epochs: int) -> dict[str, Entrant]:
    def by_torch(data: Data) -> Job:
        torch = import_module("torch")
        X, y = torch.tensor(data.X), torch.tensor(data.y)

        def job() -> Any:
            torch.manual_seed(0)
            layers = []
            for inputs, outputs in pairwise([X.shape[1], *hidden, data.y.max() + 1]):
                layers += [torch.nn.ReLU(), torch.nn.Linear(inputs, outputs)]
            network = torch.nn.Sequential(*layers[1:])
            optimizer = torch.optim.Adam(network.parameters(), fused=True)
            for rows in (rows for _ in range(epochs) for rows in torch.randperm(len(y)).split(batch)):
                torch.nn.functional.cross_entropy(network(X[rows]), y[rows]).backward()
                optimizer.step()
                optimizer.zero_grad()
            return SimpleNamespace(predict=lambda new: network(torch.tensor(new)).argmax(1).numpy())

        return job

    params = {"hidden_layer_sizes": hidden, "batch_size": batch, "max_iter": epochs, "random_state": 0}
    return same_call("neural_network.MLPClassifier", intel=False, **params) | {"torch": by_torch}
