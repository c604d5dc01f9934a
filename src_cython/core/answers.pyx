"""The last step of a prediction, taken while a block's scores are in the cache: a link, a softmax or an argmax."""

import numpy as np

from cython cimport floating
from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY, exp
from libc.string cimport memcpy, memset

from fastml._compiled.enums cimport Answer
from fastml._compiled.frames cimport transpose_block
from fastml._compiled.runtime cimport Arena, team_size
from fastml._compiled.simd cimport (
    MOST_LANES,
    Vec,
    ceil_div,
    exponential,
    if_less,
    lanes,
    load,
    maximum,
    minimum,
    splat,
    store,
)

cdef enum:
    BLOCK = 72  # rows at a time: whole vectors, and an odd number of cache lines

cdef double LARGEST = 1e300  # a larger score counts as this, so that scores can be subtracted
cdef double NORMAL_EXPONENT = 700  # within this, exp neither overflows nor leaves the normal numbers


cdef object make_answers(Answers* answers, int kind, Py_ssize_t n, Py_ssize_t k, bint single):
    """The array that `write_answers` fills. Of classes, a lone score is the second's, against zero for the first."""
    cdef unsigned char[::1] raw
    if <Answer>kind == Answer.BEST:
        out = np.empty(n, np.intp)
    else:
        width = max(k, 2) if <Answer>kind == Answer.PROBABILITIES else k
        out = np.empty((n, width), np.float32 if single else np.float64)
    raw = out.ravel().view(np.uint8)
    answers[0] = Answers(<Answer>kind, k, &raw[0], single)
    return out


cdef inline Vec[double] bounded(const double* scores) noexcept nogil:
    return maximum(minimum(load(scores), splat(LARGEST)), splat(-LARGEST))


cdef void softmax_down(double* scores, Py_ssize_t stride, Py_ssize_t k) noexcept nogil:
    """For one vector of rows."""
    cdef Vec[double] value, highest = splat(<double>-INFINITY), normaliser = splat(0.0)
    cdef Py_ssize_t c
    for c in range(k):
        highest = maximum(highest, bounded(scores + c * stride))
    for c in range(k):
        value = bounded(scores + c * stride) - highest
        value = if_less(value, splat(-NORMAL_EXPONENT), splat(0.0), exponential(value))
        normaliser = normaliser + value
        store(scores + c * stride, value)
    normaliser = splat(1.0) / normaliser
    for c in range(k):
        store(scores + c * stride, load(scores + c * stride) * normaliser)


cdef void argmax_down(double* scores, Py_ssize_t stride, Py_ssize_t k) noexcept nogil:
    """For one vector of rows: the first of the highest classes takes the place of the first score."""
    cdef Vec[double] value, highest = load(scores), best = splat(0.0)
    cdef Py_ssize_t c
    for c in range(1, k):
        value = load(scores + c * stride)
        best = if_less(highest, value, splat(<double>c), best)
        highest = maximum(highest, value)
    store(scores, best)


cdef void exponentiate(double* scores) noexcept nogil:
    """For one vector of rows. The library takes those that overflow or underflow."""
    cdef double given[MOST_LANES]
    cdef Py_ssize_t i
    store(&given[0], load(scores))
    store(scores, exponential(load(scores)))
    for i in range(lanes(scores)):
        if not abs(given[i]) < NORMAL_EXPONENT:
            scores[i] = exp(given[i])


cdef inline void write_rows(const double* scores, Py_ssize_t stride, Py_ssize_t k, Py_ssize_t count,
                            floating* out) noexcept nogil:
    cdef Py_ssize_t i, c
    if k == 1:
        for i in range(count):
            out[i] = <floating>scores[i]
    elif k == 2:
        for i in range(count):
            out[2 * i] = <floating>scores[i]
            out[2 * i + 1] = <floating>scores[stride + i]
    elif floating is double:
        transpose_block(scores, stride, k, count, out, k)
    else:
        for i in range(count):
            for c in range(k):
                out[i * k + c] = <floating>scores[c * stride + i]


cdef void write_answers(const Answers* answers, double* scores, Py_ssize_t stride, Py_ssize_t top,
                        Py_ssize_t count) noexcept nogil:
    """Answer `count` rows from `top` on. It spoils their scores[c, i], which are padded, with room for two classes."""
    cdef Py_ssize_t i, c, k = answers.k, step = lanes(scores), vectors = ceil_div(count, step)
    cdef Answer kind = answers.kind
    if k == 1 and (kind == Answer.PROBABILITIES or kind == Answer.BEST):
        memcpy(scores + stride, scores, vectors * step * sizeof(double))
        memset(scores, 0, vectors * step * sizeof(double))
        k = 2
    for i in range(vectors):
        if kind == Answer.PROBABILITIES:
            softmax_down(scores + i * step, stride, k)
        elif kind == Answer.BEST:
            argmax_down(scores + i * step, stride, k)
        elif kind == Answer.EXPONENTIALS:
            for c in range(k):
                exponentiate(scores + c * stride + i * step)
    if kind == Answer.BEST:
        for i in range(count):
            (<Py_ssize_t*>answers.out)[top + i] = <Py_ssize_t>scores[i]
    elif answers.single:
        write_rows(scores, stride, k, count, <float*>answers.out + top * k)
    else:
        write_rows(scores, stride, k, count, <double*>answers.out + top * k)


cdef void answer_block(const Answers* answers, const double* scores, Py_ssize_t top, Py_ssize_t count,
                       double* scratch) noexcept nogil:
    transpose_block(scores + top * answers.k, answers.k, count, answers.k, scratch, BLOCK)
    write_answers(answers, scratch, BLOCK, top, count)


def of_scores(const double[:, ::1] scores, int kind, bint single):
    """The answers of this kind, for a model whose own pass gives only scores."""
    cdef Arena arena = Arena()
    cdef Answers answers
    cdef Py_ssize_t block, n = scores.shape[0], k = scores.shape[1], size = (k + 1) * BLOCK
    out = make_answers(&answers, kind, n, k, single)
    cdef int threads = team_size(n * (4.0 + 4 * k), ceil_div(n, BLOCK))
    cdef double* scratch = <double*>arena.zeros(threads * size, sizeof(double))
    for block in prange(ceil_div(n, BLOCK), nogil=True, num_threads=threads, schedule="static"):
        answer_block(&answers, &scores[0, 0], block * BLOCK, min(<Py_ssize_t>BLOCK, n - block * BLOCK),
                     scratch + threadid() * size)
    return out
