"""The jobs that the manual shows.

Beside each are the peers that it races, the likely fastest first. A workload's other peers are far behind them, which
``python -m bench.peers --every-peer NAME`` checks.
"""

BOOSTERS = "lightgbm-quantised lightgbm xgboost sklearn"
BOTH_WAYS = "sklearn-n_jobs sklearn"

SECTIONS = {
    "Whole jobs": {
        "table-census": "sklearn",
        "serve-census": "sklearn",
        "frame-linreg": "sklearnex",
        "report-clustered": "glum statsmodels",
        "search-census": BOTH_WAYS,
        "search-text": "dask-ml sklearn-n_jobs",
        "search-logistic": BOTH_WAYS,
        "search-ridge": BOTH_WAYS,
        "search-svc": "sklearnex-n_jobs sklearn-n_jobs sklearnex",
        "search-neighbours": "sklearnex-n_jobs sklearnex sklearn-n_jobs",
        "groups-linreg": "polars-ols",
        "groups-logistic": "sklearn-n_jobs sklearn",
    },
    "Trees and boosting": {
        "boost-tall": BOOSTERS,
        "boost-housing": BOOSTERS,
        "boost-census": BOOSTERS,
        "boost-predict": "xgboost lightgbm sklearn",
        "boost-one-row": "xgboost lightgbm",
        "forest": "sklearnex",
        "forest-housing": "sklearnex",
        "forest-predict": "sklearnex sklearn",
        "tree": "sklearn",
    },
    "Least squares, kernels, k-means, SVMs and networks": {
        "linreg-tall": "sklearnex sklearn-cholesky",
        "linreg-wide": "sklearnex sklearn-cholesky",
        "rbf-32": "torch sklearn",
        "kmeans-pixels": "sklearn sklearnex faiss",
        "kmeans-fashion": "sklearnex faiss sklearn-elkan sklearn",
        "svc-binary": "sklearnex",
        "svc-fashion": "sklearnex",
        "svc-predict": "sklearnex",
        "svr": "sklearnex",
        "mlp-small": "sklearn torch",
        "mlp-wide": "torch sklearn",
    },
    "Other models": {
        "logistic-tall": "sklearn-newton-cholesky glum sklearnex-newton-cg",
        "poisson": "glum sklearn-newton-cholesky",
        "lasso-path": "adelie",
        "gmm": "sklearn",
        "hmm": "hmmlearn",
        "nearest": "faiss sklearnex",
        "clicks": "implicit",
        "linear-svr": "sklearn",
        "ridge-classifier": "sklearn",
        "kernel-ridge": "sklearn",
        "nystroem": "sklearn",
        "svd-text": "sklearn",
        "bayes-complement": "sklearn",
        "dbscan": "sklearn sklearnex",
        "outlier-factor": "sklearnex sklearn",
    },
    "Where the lead is least": {
        "ridge-wide": "sklearn",
        "linreg-float32": "sklearnex sklearn-cholesky",
        "kmeans-k-2": "sklearnex sklearn",
        "kmeans-cells": "superkmeans",
        "pca": "sklearn sklearnex",
        "pca-text": "sklearn",
        "kernel-pca": "sklearn",
        "small-lasso": "sklearn",
        "small-ridge-cv": "sklearn",
    },
}
PEERS = {name: peers for jobs in SECTIONS.values() for name, peers in jobs.items()}

# Jobs whose work is fixed by their shape, so that the machine's limits give them a least time.
NEAR_LIMITS = ["linreg-tall", "linreg-wide", "rbf-32", "svc-predict", "mlp-small", "mlp-wide", "gmm", "nearest", "pca"]

CHARTED = {
    "Whole jobs": {
        "table-census": "Census table to predictions",
        "serve-census": "Serving single rows of a table",
        "report-clustered": "Poisson report, clustered errors",
        "search-census": "Search over a table's pipeline",
        "search-text": "Search over a text pipeline",
        "search-svc": "Search over SVMs",
        "groups-linreg": "10,000 regressions by group",
    },
    "Single fits": {
        "boost-tall": "Boosting, 1,000,000 x 28",
        "forest": "Random forest, 50,000 x 20",
        "linreg-tall": "Least squares, 1,000,000 x 100",
        "ridge-wide": "Ridge, 1,000 x 20,000",
        "logistic-tall": "Logistic, 500,000 x 100",
        "lasso-path": "Lasso path, 500 x 10,000",
        "svc-fashion": "SVC, 15,000 images",
        "mlp-wide": "Network, 60,000 images",
        "kmeans-fashion": "k-means, 60,000 images",
        "pca": "PCA, 60,000 images",
        "gmm": "Gaussian mixture, 200,000 x 16",
        "nearest": "Exact neighbours, 200,000 x 128",
        "clicks": "Recommender, 1,000,000 clicks",
    },
}
