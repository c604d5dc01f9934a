"""Half a sweep of alternating least squares, and the scores of pairs.

With ratings, a row is its factors and then its bias, and is solved for directly. With implicit feedback every pair
counts, so a row's system is never formed: conjugate gradients go on from the row's last value.
"""

import numpy as np

cimport cython
from cython cimport floating
from cython.parallel cimport prange, threadid
from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport sqrt
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from fastml._compiled.rows cimport or_null, prefetch_row
from fastml._compiled.runtime cimport Arena, InterruptCheck, team_size
from fastml._compiled.simd cimport (
    Vec,
    add_scaled,
    ceil_div,
    dot,
    lanes,
    load,
    padded,
    prefetch,
    round_up,
    splat,
    store,
    total,
)
from fastml._compiled.small cimport add_products, solve_bordered
from fastml._compiled.tile cimport by_rows, multiply

cdef enum:
    BLOCK = 96  # ratings gathered at a time
    LOOKAHEAD = 6
    FAR_LOOKAHEAD = 16  # where a partner takes only a few cycles
    BAND = 24  # rows that change basis together: whole tiles of 6 or 8
    HELD_VECTORS = 8  # a row of so many stays in registers


cdef struct HalfSweep:
    const int32_t* partners
    const double* values
    const double* weights
    const double* table  # padded rows of [factors, 1, -bias]
    const double* penalties
    Py_ssize_t size, stride, count


cdef double solve_row(const HalfSweep* half, Py_ssize_t start, Py_ssize_t stop, double* sums,
                      double* out) noexcept nogil:
    cdef Py_ssize_t i, v, count, size = half.size, stride = half.stride, step = lanes(sums)
    cdef double* Z = sums + (size + 1) * stride
    cdef const double* source
    cdef double sqrt_weight
    memset(sums, 0, (size + 1) * stride * sizeof(double))
    while start < stop:
        count = min(<Py_ssize_t>BLOCK, stop - start)
        for i in range(count):
            prefetch_row(half.table + half.partners[min(start + i + LOOKAHEAD, half.count - 1)] * stride, size)
            source = half.table + half.partners[start + i] * stride
            sqrt_weight = 1 if half.weights == NULL else sqrt(half.weights[start + i])
            for v in range(stride // step):
                store(Z + i * stride + v * step, splat(sqrt_weight) * load(source + v * step))
            Z[i * stride + size] = sqrt_weight * (source[size] + half.values[start + i])
        add_products(Z, count, size + 1, stride, sums)
        start += count
    for i in range(size):
        sums[i * stride + i] += half.penalties[i]
    cdef double cost = solve_bordered(sums, size, stride)
    for i in range(size):
        out[i] = sums[size * stride + i]
    return cost


@cython.boundscheck(False)  # there may be no ratings
def solve_factors(const Py_ssize_t[::1] starts, const int32_t[::1] partners, const double[::1] values,
                  const double[::1] weights, const double[:, ::1] table, const double[::1] penalties):
    """For each row u, the [p, b] that minimises the sum of w (value - b - c - p.q)^2, plus penalties . [p, b]^2.

    Its ratings are starts[u] to starts[u + 1], and [q, c] is table[partner]. Returns the rows, and their least costs.
    """
    cdef Py_ssize_t u, n = len(starts) - 1, size = table.shape[1], stride = padded(&values[0], size + 1)
    if not (starts[0] == 0 and starts[n] == len(partners) == len(values) and len(penalties) == size
            and (weights is None or len(weights) == len(values))):
        raise ValueError("the ratings, weights and penalties must match each other and the table")
    cdef Arena arena = Arena()
    cdef InterruptCheck interrupt = InterruptCheck()
    cdef double* staged = <double*>arena.zeros(len(table) * stride, sizeof(double))
    cdef Py_ssize_t j, length = (size + 1 + BLOCK) * stride
    for u in range(len(table)):
        for j in range(size - 1):
            staged[u * stride + j] = table[u, j]
        staged[u * stride + size - 1] = 1
        staged[u * stride + size] = -table[u, size - 1]
    cdef HalfSweep half = HalfSweep(&partners[0], &values[0], or_null(weights), staged, &penalties[0], size, stride,
                                    len(values))
    cdef int threads = team_size((len(values) + n * size) * (10 + size * size / 8.0), n)
    length = round_up(length, 16)
    cdef double* scratch = <double*>arena.take(threads * length, sizeof(double))
    cdef double[:, ::1] rows = np.empty((n, size))
    cdef double[::1] costs = np.empty(n)
    for u in prange(n, nogil=True, num_threads=threads, schedule="dynamic", chunksize=16):
        if not interrupt.stopped():
            costs[u] = solve_row(&half, starts[u], starts[u + 1], scratch + threadid() * length, &rows[u, 0])
    interrupt.check()
    return rows.base, costs.base


cdef struct Feedback:
    const Py_ssize_t* starts
    const int32_t* partners
    const void* weights
    const void* table  # padded rows, in the basis where the absent pairs and the penalty cost |p|^2
    Py_ssize_t size, stride, count
    double reduction


cdef inline double sum_partners(int vectors, bint residual, const Feedback* half, Py_ssize_t row, const floating* p,
                                floating* out) noexcept nogil:
    """The sum of (w - 1) (z.p) z over a row's partners z, or with `residual`, that of (w - (w - 1) z.p) z.

    With `residual` it returns the partners' cost. `vectors` is the stride, or 0 for one that registers cannot hold.
    """
    cdef Vec[floating] point[HELD_VECTORS]
    cdef Vec[floating] sums[HELD_VECTORS]
    cdef Vec[floating] products
    cdef Py_ssize_t entry, v, step = lanes(p), stride = vectors * step if vectors else half.stride
    cdef const floating* table = <const floating*>half.table
    cdef const floating* z
    cdef floating score, weight, scale
    cdef double cost = 0
    for v in range(vectors):
        point[v] = load(p + v * step)
        sums[v] = splat(<floating>0)
    if not vectors:
        memset(out, 0, stride * sizeof(floating))
    for entry in range(half.starts[row], half.starts[row + 1]):
        if residual:  # the later passes find the partners in the cache
            z = table + half.partners[min(entry + FAR_LOOKAHEAD, half.count - 1)] * stride
            for v in range(vectors if vectors else HELD_VECTORS):
                prefetch(z + v * step)
        z = table + half.partners[entry] * stride
        if vectors:
            products = point[0] * load(z)
            for v in range(1, vectors):
                products = products + point[v] * load(z + v * step)
            score = total(products)
        else:
            score = dot(p, z, stride)
        weight = (<const floating*>half.weights)[entry]
        if residual:
            scale = weight * (<floating>1 - score)
            cost += scale * (<floating>1 - score) - score * score
            scale += score
        else:
            scale = (weight - <floating>1) * score
        for v in range(vectors):
            sums[v] = sums[v] + splat(scale) * load(z + v * step)
        if not vectors:
            add_scaled(out, scale, z, stride)
    for v in range(vectors):
        store(out + v * step, sums[v])
    return cost


cdef inline double refine_row(int vectors, const Feedback* half, Py_ssize_t row, floating* p,
                              floating* scratch) noexcept nogil:
    """Conjugate gradients from p, which they replace. Returns the cost that is left."""
    cdef Py_ssize_t _, v, step = lanes(p), stride = vectors * step if vectors else half.stride
    cdef floating* residual = scratch
    cdef floating* direction = scratch + stride
    cdef floating* image = scratch + 2 * stride
    if half.starts[row] == half.starts[row + 1]:
        memset(p, 0, stride * sizeof(floating))
        return 0
    cdef double cost = dot(p, p, stride)
    cdef double rounding = cost * (FLT_EPSILON if floating is float else DBL_EPSILON) ** 2
    cost += sum_partners(vectors, True, half, row, p, residual)
    add_scaled(residual, <floating>-1, p, stride)
    memcpy(direction, residual, stride * sizeof(floating))
    cdef double before, curvature, length, square = dot(residual, residual, stride)
    cdef double enough = max(square * half.reduction * half.reduction, rounding)
    for _ in range(2 * half.size + 2):  # rounding can delay the end, which is otherwise within `size` steps
        if square <= enough:
            break
        sum_partners(vectors, False, half, row, direction, image)
        add_scaled(image, <floating>1, direction, stride)
        curvature = dot(direction, image, stride)
        if not curvature > 0:
            break
        length = square / curvature
        cost -= length * square
        add_scaled(p, <floating>length, direction, stride)
        add_scaled(residual, <floating>-length, image, stride)
        before = square
        square = dot(residual, residual, stride)
        for v in range(stride // step):
            store(direction + v * step,
                  load(residual + v * step) + splat(<floating>(square / before)) * load(direction + v * step))
    return cost


cdef void refine_band(const Feedback* half, Py_ssize_t top, Py_ssize_t count, floating* rows, const floating* basis,
                      floating* scratch, double* costs) noexcept nogil:
    cdef Py_ssize_t row, size = half.size, stride = half.stride, vectors = stride // lanes(rows)
    cdef floating* p = scratch + 3 * stride
    multiply(count, stride, size, by_rows(rows + top * size, size), basis, stride, p, stride, False, NULL)
    for row in range(top, top + count):
        if vectors == 1:
            costs[row] = refine_row(1, half, row, p, scratch)
        elif vectors == 2:
            costs[row] = refine_row(2, half, row, p, scratch)
        elif vectors == 4:
            costs[row] = refine_row(4, half, row, p, scratch)
        elif vectors == HELD_VECTORS:
            costs[row] = refine_row(HELD_VECTORS, half, row, p, scratch)
        else:
            costs[row] = refine_row(0, half, row, p, scratch)
        memcpy(rows + row * size, p, size * sizeof(floating))
        p += stride


cdef floating* padded_square(const floating[:, ::1] square, Py_ssize_t stride, Arena arena) except NULL:
    cdef floating* copy = <floating*>arena.zeros(len(square) * stride, sizeof(floating))
    cdef Py_ssize_t i
    for i in range(len(square)):
        memcpy(copy + i * stride, &square[i, 0], len(square) * sizeof(floating))
    return copy


def refine_factors(const Py_ssize_t[::1] starts, const int32_t[::1] partners, const floating[::1] weights,
                   const floating[:, ::1] table, const floating[:, ::1] table_basis, floating[:, ::1] rows,
                   const floating[:, ::1] row_basis, double reduction):
    """For each row u, approach the p that minimises |p|^2 plus the sum of w (1 - p.z)^2 - (p.z)^2 over its partners.

    They are starts[u] to starts[u + 1], and z is table[partner] @ table_basis. The search starts at
    rows[u] @ row_basis, ends when the gradient is `reduction` times as long, and replaces rows[u]. Returns the costs.
    """
    cdef Py_ssize_t band, n = len(rows), size = table.shape[1]
    if not (n and size and len(table) and len(partners) and len(starts) == n + 1 and starts[0] == 0
            and starts[n] == len(partners) == len(weights)
            and size == rows.shape[1] == len(table_basis) == table_basis.shape[1] == len(row_basis)
            == row_basis.shape[1]):
        raise ValueError("the feedback, the rows and the bases must match each other and the table")
    if np.asarray(partners).view(np.uint32).max() >= len(table):
        raise ValueError("a partner is not a row of the table")
    cdef Py_ssize_t stride = lanes(&table[0, 0])
    while stride < min(size, HELD_VECTORS * lanes(&table[0, 0])):
        stride *= 2
    stride = max(stride, padded(&table[0, 0], size))
    cdef Arena arena = Arena()
    cdef InterruptCheck interrupt = InterruptCheck()
    cdef floating* staged = <floating*>arena.take(len(table) * stride, sizeof(floating))
    cdef floating* basis = padded_square(table_basis, stride, arena)
    cdef Py_ssize_t others = len(table)
    cdef int threads = team_size(others * size * stride / 16.0, ceil_div(others, BAND))
    for band in prange(ceil_div(others, BAND), nogil=True, num_threads=threads, schedule="static"):
        if not interrupt.stopped():
            multiply(min(<Py_ssize_t>BAND, others - band * BAND), stride, size, by_rows(&table[band * BAND, 0], size),
                     basis, stride, staged + band * BAND * stride, stride, False, NULL)
    interrupt.check()
    cdef Feedback half = Feedback(&starts[0], &partners[0], &weights[0], staged, size, stride, len(partners), reduction)
    basis = padded_square(row_basis, stride, arena)
    threads = team_size(len(partners) * (20.0 + stride / 2.0) + n * size * stride / 16.0, ceil_div(n, BAND))
    cdef Py_ssize_t length = round_up((3 + BAND) * stride, 16)
    cdef floating* scratch = <floating*>arena.take(threads * length, sizeof(floating))
    cdef double[::1] costs = np.empty(n)
    for band in prange(ceil_div(n, BAND), nogil=True, num_threads=threads, schedule="dynamic"):
        if not interrupt.stopped():
            refine_band(&half, band * BAND, min(<Py_ssize_t>BAND, n - band * BAND), &rows[0, 0], basis,
                        scratch + threadid() * length, &costs[0])
    interrupt.check()
    return costs.base


def pair_products(const floating[:, ::1] P, const floating[:, ::1] Q, const Py_ssize_t[::1] users,
                  const Py_ssize_t[::1] items):
    """P[users[i]] . Q[items[i]] for each i; 0 where either index is out of range."""
    if P.shape[1] != Q.shape[1] or len(users) != len(items):
        raise ValueError("the factors must be equally wide, and the numbers in pairs")
    cdef Py_ssize_t i, n = len(users), k = P.shape[1]
    cdef double[::1] products = np.zeros(n)
    cdef int threads = team_size(n * (20.0 + k), n)
    for i in prange(n, nogil=True, num_threads=threads, schedule="static"):
        if 0 <= users[i] < P.shape[0] and 0 <= items[i] < Q.shape[0]:
            products[i] = dot(&P[users[i], 0], &Q[items[i], 0], k)
    return products.base
