"""Exercises for dictionary encoding."""

from importlib import import_module
from importlib.util import find_spec

import numpy as np

from fastml._backend import kernels
from fastml.selfcheck.exercises._case import Case, exercises


def _words(case: Case) -> list[str]:
    """Of every length around the kernel's words of 8 bytes. Those of one length differ in a single byte."""
    lengths = case.random.integers(45, size=case.k)[case.labels()]
    places = case.random.integers(lengths + 1)
    return [("a" * place + "b").ljust(n, "a")[:n] for n, place in zip(lengths, places, strict=True)]


@exercises("dictionary.encode_bytes")
def _(case: Case) -> None:
    words = _words(case)
    text = np.frombuffer("".join(words).encode(), np.uint8)
    missing = case.weights() == 0
    for width in (np.int32, np.int64):
        offsets = np.cumsum([0, *map(len, words)], dtype=width)
        kernels.dictionary.encode_bytes([(offsets, missing, text), (offsets[case.n // 2 :], None, text)])
    numbers = [case.labels().astype(dtype) for dtype in (np.int8, np.int16, np.int64)]
    for values in (*numbers, case.normal(case.n), np.array(words), np.array(words, "S")):
        kernels.dictionary.encode_bytes([(values[::-2], None, None), (values, missing, None)])


@exercises("dictionary.encode_string_views")
def _(case: Case) -> None:
    """Without either library, no such column can reach the kernel."""
    words = [word if weight else None for word, weight in zip(_words(case), case.weights(), strict=True)]
    if find_spec("pyarrow"):
        arrow = import_module("pyarrow")
        views = arrow.array(words, arrow.string_view())
        kernels.dictionary.encode_string_views(arrow.chunked_array([views[case.n // 2 :], views]))
    elif find_spec("polars"):
        kernels.dictionary.encode_string_views(import_module("polars").Series(words)[case.n // 2 :])


@exercises("dictionary.encode_objects")
def _(case: Case) -> None:
    objects = np.array([*_words(case), None, float("nan"), np.float32("nan"), 1, 1.0], object)
    kernels.dictionary.encode_objects(case.random.choice(objects, 2 * case.n)[::-1])


@exercises("dictionary.renumber")
def _(case: Case) -> None:
    kernels.dictionary.renumber(case.labels(), case.random.permutation(case.k).astype(np.int32))
