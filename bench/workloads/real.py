"""Real tables: scikit-learn's bundled sets, and those in ``$FASTML_TEST_DATA/real``."""

import os
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import datasets
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import minmax_scale

from bench.workloads.data import Data

ADULTS = 32_561
CENSUS_NUMBERS = {"age": 0, "weight": 2, "school_years": 4, "gain": 10, "loss": 11, "hours": 12}  # places in the file
CENSUS_STRINGS = {"employer": 1, "school": 3, "marriage": 5, "job": 6, "role": 7, "race": 8, "sex": 9, "country": 13}
DISTRICTS = 16_000  # of California's 20,640; the rest are the test set
MESSAGES = 5574


def _path(name: str) -> Path:
    if not os.environ.get("FASTML_TEST_DATA"):
        raise FileNotFoundError("FASTML_TEST_DATA does not name the folder of reference data")
    return Path(os.environ["FASTML_TEST_DATA"], "real", name)


def _read(name: str, **options: Any) -> Any:
    return import_module("pandas").read_csv(_path(name), **options)


def _scaled(X: Any, y: Any) -> Data:
    """Columns from 0 to 1, which suit gradient steps and models of counts alike."""
    return Data(np.ascontiguousarray(minmax_scale(X)), np.asarray(y))


def _bundled(load: Callable[..., Any], step: int = 1) -> Data:
    X, y = load(return_X_y=True)
    return _scaled(X[::step], y[::step])


def _spam() -> Data:
    """Spambase (Hopkins, Reeber, Forman and Suermondt; UCI)."""
    table = _read("spambase.csv.gz")
    return _scaled(table.drop(columns="type"), (table["type"] == "spam").astype(int))


def motor_policies(n: int) -> Data:
    """Belgian motor policies of 1997 (CASdatasets; Dutang and Charpentier): n rows, spread over the file."""
    table = _read("beMTPL97.csv.gz")
    table = table.iloc[np.linspace(0, len(table) - 1, n).astype(int)].reset_index(drop=True)
    return Data(table.assign(log_exposure=np.log(table["expo"])))


def _districts() -> tuple[Any, Any]:
    """California housing (Pace and Barry; StatLib), with prices in units of $100,000."""
    table = _read("cal_housing.data.gz", header=None).to_numpy()
    return table[:, :-1], table[:, -1] / 1e5


def housing(n: int) -> Data:
    X, y = _districts()
    order = np.random.default_rng(1).permutation(len(y))
    return Data(X[order[:n]], y[order[:n]], X[order[DISTRICTS:]], y[order[DISTRICTS:]])


def _housing() -> Data:
    return _scaled(*_districts())


def _adults(name: str, **options: Any) -> tuple[Any, Any]:
    table = _read(name, header=None, skipinitialspace=True, na_values="?", **options)
    X = import_module("pandas").DataFrame(
        {key: table[place] for key, place in (CENSUS_NUMBERS | CENSUS_STRINGS).items()}
    )
    return X, table.iloc[:, -1].str.startswith(">").to_numpy(int)


def census(n: int) -> Data:
    """The Adult census table (Becker and Kohavi; UCI), with its strings and gaps, and who earns over $50,000."""
    return Data(*_adults("adult.data.gz", nrows=n), *_adults("adult.test.gz", skiprows=1))


def _mnist() -> Data:
    """A hundred MNIST images (LeCun, Cortes and Burges)."""
    table = _read("mnist_5k.csv.gz", header=None, skiprows=lambda row: row % 50).to_numpy()
    return Data(np.ascontiguousarray(table[:, :-1] / 255), table[:, -1])


def messages(n: int) -> Data:
    """The SMS Spam Collection (Almeida and Gómez Hidalgo; UCI)."""
    table = _read("sms.tsv.gz", sep="\t", header=None, quoting=3, nrows=n)
    return Data(table[1].to_numpy(object), (table[0] == "spam").to_numpy(int))


def _sms() -> Data:
    texts, y = messages(MESSAGES)[:2]
    return Data(TfidfVectorizer().fit_transform(texts), y)


def _adult() -> Data:
    """The strings of the Adult census table (Becker and Kohavi; UCI)."""
    table = _read("adult.data.gz", header=None, skipinitialspace=True, nrows=5000).add_prefix("x")
    return Data(table.select_dtypes(exclude="number"))


def _levels() -> Data:
    X, y = datasets.load_digits(return_X_y=True)
    return Data(X.astype(int), y)


def _few_labels(name: str) -> Data:
    X, y = table(name)[:2]
    return Data(X, np.where(np.arange(len(y)) % 7, -1, y))


def _symbols(rows: int) -> Data:
    """The digits' ink in reading order, in 17 levels."""
    return Data(_levels().X.reshape(-1, 1)[:rows])


TABLES: dict[str, Callable[[], Data]] = {
    "ten": partial(_bundled, datasets.load_iris, 15),  # 10 x 4
    "iris": partial(_bundled, datasets.load_iris),  # 150 x 4
    "diabetes": partial(_bundled, datasets.load_diabetes),  # 442 x 10
    "cancer": partial(_bundled, datasets.load_breast_cancer),  # 569 x 30
    "digits": partial(_bundled, datasets.load_digits),  # 1,797 x 64
    "levels": _levels,  # the same, as integers
    "iris-few": partial(_few_labels, "iris"),  # one row in seven has a label
    "digits-few": partial(_few_labels, "digits"),
    "phrase": partial(_symbols, 200),
    "symbols": partial(_symbols, 5000),
    "spam": _spam,  # 4,601 x 57
    "housing": _housing,  # 20,640 x 8
    "mnist": _mnist,  # 100 x 784
    "sms": _sms,  # 5,574 x 8,713, sparse
    "adult": _adult,  # 5,000 x 9, a frame
}


@cache
def table(name: str) -> Data:
    return TABLES[name]()
