"""The benchmarks' data: generated from a fixed seed, or read from packages that ship it."""

import gzip
import os
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn import datasets
from sklearn.feature_extraction.text import TfidfTransformer

FASHION = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))  # Debian's dataset-fashion-mnist
TEST_ROWS = 5000
NUMBER_COLUMNS = ["age", "income", "visits", "tenure"]
LEVELS = {"plan": 3, "channel": 7, "trade": 15, "region": 40, "district": 200}  # of the columns of strings


class Data(NamedTuple):
    X: Any
    y: Any = None
    X_test: Any = None
    y_test: Any = None

    def nbytes(self) -> int:
        if hasattr(self.X, "memory_usage"):
            return int(self.X.memory_usage().sum())
        return self.X.data.nbytes + self.X.indices.nbytes if sparse.issparse(self.X) else self.X.nbytes


def _split(X: Any, y: Any) -> Data:
    return Data(X[TEST_ROWS:], y[TEST_ROWS:], X[:TEST_ROWS], y[:TEST_ROWS])


def _enlarge(X: Any, y: Any, n: int, jitter: float) -> tuple[Any, Any]:
    """The first n rows; beyond the real ones, copies with a little noise."""
    if n <= len(X):
        return X[:n].copy(), y[:n]
    rows = np.arange(n) % len(X)
    larger = np.random.default_rng(0).standard_normal((n, X.shape[1]), X.dtype)
    larger *= jitter
    larger += X[rows]
    return larger, y[rows]


@cache
def read_fashion(split: str) -> tuple[Any, Any]:
    images, labels = (
        np.frombuffer(gzip.decompress((FASHION / f"{split}-{kind}-ubyte.gz").read_bytes()), np.uint8)
        for kind in ("images-idx3", "labels-idx1")
    )
    return images[16:].reshape(-1, 784), labels[8:].astype(int)


def fashion(n: int) -> Data:
    """Fashion-MNIST (Xiao, Rasul and Vollgraf; Zalando Research; MIT licence), in float32 from 0 to 1."""
    images, labels = read_fashion("train")
    test_images, test_labels = read_fashion("t10k")
    white = np.float32(255)
    return Data(*_enlarge(images[:n] / white, labels, n, 0.02), test_images / white, test_labels)


def photographs(n: int) -> Data:
    """The RGB pixels of scikit-learn's two sample photographs."""
    pixels = np.reshape(datasets.load_sample_images().images, (-1, 3)) / np.float32(255)
    return Data(*_enlarge(pixels, np.zeros(len(pixels)), n, 0.002))


def iris(_: int) -> Data:
    X, y = datasets.load_iris(return_X_y=True)
    return Data(X, y, X, y)


def clusters(n: int, d: int, k: int, dtype: type = np.float64, spread: float = 1) -> Data:
    """Gaussian groups that overlap, with unequal shares and widths."""
    rng = np.random.default_rng(1)
    shares, centers, widths = rng.gamma(2, size=k), rng.normal(size=(k, d)), spread * rng.uniform(0.5, 1.5, (k, 1))
    y = rng.choice(k, n + TEST_ROWS, p=shares / shares.sum())
    X = rng.standard_normal((len(y), d), dtype)
    X *= widths[y]
    X += centers.astype(dtype)[y]
    return _split(X, y)


def regression(n: int, d: int, dtype: type = np.float64) -> Data:
    """Columns that share five factors and differ in scale and offset, and a noisy linear target."""
    rng = np.random.default_rng(1)
    loadings, scales, offsets = 0.7 * rng.normal(size=(5, d)), np.geomspace(0.3, 3, d), rng.normal(size=d)
    X = rng.standard_normal((n, d), dtype)
    for block in np.array_split(X, 1 + n // 20_000):
        block[:] = (block + rng.normal(size=(len(block), 5)) @ loadings) * scales + offsets
    return Data(X, X @ (rng.normal(size=d) / np.sqrt(d)).astype(dtype) + rng.normal(size=n))


def surface(n: int, d: int, positives: float = 0) -> Data:
    """A noisy curved function of three directions; or, with ``positives``, whether it is in that top share."""
    rng = np.random.default_rng(1)
    X = rng.normal(size=(n + TEST_ROWS, d))
    a, b, c = (X @ np.linalg.qr(rng.normal(size=(d, 3)))[0]).T
    y = np.cos(a * b) + abs(c) + b / 2 + 0.3 * rng.normal(size=len(X))
    return _split(X, (y > np.quantile(y, 1 - positives)).astype(int) if positives else y)


def survey(n: int, levels: tuple[int, ...] = (5, 8, 5, 16, 5, 7, 14, 6, 5, 2, 2, 2, 5, 41)) -> Data:
    """One-hot answers of uneven popularity, as CSR, and a label that a quarter of the rows have."""
    rng, rows = np.random.default_rng(1), n + TEST_ROWS
    answers = [rng.choice(count, rows, p=rng.dirichlet(np.ones(count))) for count in levels]
    X = sparse.hstack([sparse.eye(count, format="csr")[given] for count, given in zip(levels, answers, strict=True)])
    score = X @ rng.normal(size=sum(levels)) + np.sqrt(len(levels)) / 2 * rng.normal(size=rows)
    return _split(X.tocsr(), (score > np.quantile(score, 0.75)).astype(int))


def outcomes(n: int, d: int, kind: str) -> Data:
    """The columns of ``regression``, with a "binary" or a "count" target."""
    X, rng = regression(n, d).X, np.random.default_rng(2)
    signal = X @ (rng.normal(size=d) / np.geomspace(0.3, 3, d))
    signal = (signal - signal.mean()) / signal.std()
    return Data(
        X, (2 * signal + rng.logistic(size=n) > 0).astype(int) if kind == "binary" else rng.poisson(np.exp(signal / 2))
    )


def shops(n: int, d: int, rows: int, kind: str) -> Data:
    """A frame whose column "shop" puts its rows, in no order, into groups of about ``rows``. Their slopes differ."""
    rng = np.random.default_rng(0)
    count = max(n // rows, 1)
    shop = rng.permutation(n) % count
    X = rng.normal(size=(n, d))
    y = np.einsum("ij,ij->i", X, rng.normal(size=(count, d))[shop]) / d**0.5 + rng.logistic(size=n)
    frame = import_module("pandas").DataFrame(X, columns=[f"x{j}" for j in range(d)]).assign(shop=shop)
    return Data(frame, (y > 0).astype(int) if kind == "binary" else y)


def few_causes(n: int, d: int) -> Data:
    """The columns of ``regression``, of which one in a hundred moves the target."""
    X, rng = regression(n, d).X, np.random.default_rng(2)
    signal = X[:, ::100] @ rng.normal(size=len(range(0, d, 100)))
    return Data(X, signal / signal.std() + rng.normal(size=n))


def texts(n: int, words: int) -> Data:
    """Counts of 100 words for each row, drawn by Zipf's law, and a label that the words mostly decide."""
    rng = np.random.default_rng(1)
    drawn = (words ** rng.random(100 * n)).astype(np.int32) - 1
    X = sparse.csr_matrix((np.ones(len(drawn)), drawn, np.arange(0, len(drawn) + 1, 100)), (n, words))
    X.sum_duplicates()
    score = X @ rng.normal(size=words) + 3 * rng.logistic(size=n)
    return Data(X, (score > np.median(score)).astype(int))


def messages(n: int) -> Data:
    """TF-IDF of the words and word pairs of short texts: ten columns for each row, and most of them in one row only.

    One text in seven is of a class with common words of its own, and one in twelve repeats another.
    """
    rng = np.random.default_rng(1)
    y = rng.random(n) < 1 / 7
    rows = np.arange(n).repeat(rng.geometric(1 / 15, n))
    words = (2 * n) ** rng.random(len(rows))
    words = words.astype(np.int64) + 2 * n * (y[rows] & (rng.random(len(rows)) < 0.3))
    follows = rows[1:] == rows[:-1]
    pairs = (4 * n * words[:-1] + words[1:])[follows]
    columns = np.unique(np.append(words, pairs), return_inverse=True)[1]
    counts = sparse.csr_matrix((np.ones(len(columns)), (np.append(rows, rows[1:][follows]), columns)))
    kept = np.where(rng.random(n) < 1 / 12, rng.integers(n, size=n), np.arange(n))
    return Data(TfidfTransformer().fit_transform(counts[kept]), y[kept].astype(int))


def mixed_sources(n: int, d: int) -> Data:
    """Heavy-tailed sources through a random matrix, which is X_test."""
    rng = np.random.default_rng(1)
    mixing = rng.normal(size=(d, d))
    return Data(rng.standard_t(5, (n, d)) @ mixing.T, None, mixing)


def regimes(n: int, d: int, k: int) -> Data:
    """Levels that last ten steps on average, in noise. X_test is a guess at the levels."""
    rng = np.random.default_rng(1)
    levels, switches = 2 * rng.normal(size=(k, d)), (rng.random(n) < 0.1).cumsum()
    return Data(
        levels[rng.integers(k, size=n)[switches]] + rng.normal(size=(n, d)), None, levels + rng.normal(size=(k, d)) / 2
    )


def wave(n: int) -> Data:
    rng = np.random.default_rng(1)
    x = np.sort(10 * rng.random(n))
    return Data(x[:, None], np.cos(x) + rng.normal(size=n) / 2)


def moons(n: int, labelled: float = 1) -> Data:
    """Two interleaved arcs that touch. y keeps a share of the labels, and y_test has them all."""
    X, y = datasets.make_moons(n, noise=0.1, random_state=0)
    return Data(X, np.where(np.arange(n) < labelled * n, y, -1), X, y)


def ratings(n: int) -> Data:
    """One to five stars from six tastes and two biases, with a hundred ratings for the average user."""
    rng, users, items = np.random.default_rng(1), n // 100, n // 250
    pairs = np.unique((rng.beta(1, 1.5, n) * users).astype(int) * items + (rng.beta(1, 2.5, n) * items).astype(int))
    user, item = np.divmod(rng.permutation(pairs), items)
    P, Q = rng.normal(size=(users, 7)) / 2, rng.normal(size=(items, 7)) / 2
    liking = np.einsum("ij,ij->i", P[user, 1:], Q[item, 1:]) + 0.7 * (P[user, 0] + Q[item, 0])
    return _split(np.column_stack([user, item]), np.rint(3.5 + liking + rng.normal(size=len(user)) / 2).clip(1, 5))


def clicks(n: int) -> Data:
    """Who used what, thirty times for the average user. The test set is one more item of each user."""
    rng, users, items = np.random.default_rng(1), n // 30, n // 120
    user = np.append(np.arange(users), (rng.beta(1, 1.5, n) * users).astype(int))
    favourite = rng.integers(items, size=(users, 2))[user, rng.integers(2, size=len(user))] // 200 * 200
    item = (favourite + rng.geometric(0.02, len(user))) % items
    table = sparse.csr_matrix((np.ones(n, np.float32), (user[users:], item[users:])), (users, items))
    return Data(table, X_test=user[:users], y_test=item[:users])


def baskets(n: int) -> Data:
    """A table of 500 items, in which each basket is a few of 200 bundles, each with some items missing."""
    rng, table = np.random.default_rng(1), np.zeros((n, 500), bool)
    bundles, popularity = (500 * rng.random((200, 6)) ** 2).astype(int), rng.dirichlet(np.ones(200))
    for chosen in rng.choice(200, (3, n), p=popularity):
        table[np.arange(n)[:, None], bundles[chosen]] |= rng.random((n, 6)) < 0.7
    return Data(table)


def customers(n: int) -> Data:
    """A frame of numbers with gaps and of strings with rare levels, and an outcome of 0 or 1."""
    rng = np.random.default_rng(0)
    n += TEST_ROWS
    numbers = rng.normal(size=(len(NUMBER_COLUMNS), n))
    scores = numbers.sum(axis=0) / 2 - 1
    numbers[rng.random(numbers.shape) < 0.02] = np.nan
    columns = dict(zip(NUMBER_COLUMNS, 40 + 10 * numbers, strict=True))
    for name, levels in LEVELS.items():
        codes = (levels * rng.random(n) ** 2).astype(int)
        columns[name] = np.array([f"{name} {level}" for level in range(levels)], object)[codes]
        scores += rng.normal(size=levels)[codes] / 2
    return _split(import_module("pandas").DataFrame(columns), (scores > rng.logistic(size=n)).astype(int))
