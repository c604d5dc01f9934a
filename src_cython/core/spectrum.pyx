"""The largest eigenpairs of a symmetric matrix: reduction to a tridiagonal one, bisection, and inverse iteration.

These are the steps of LAPACK's dsyevx. Here the reduction reads the matrix once for each column, from its threads' own
caches, and the bisection has a value in each lane.
"""

import numpy as np

from cython.parallel cimport prange
from libc.float cimport DBL_EPSILON, DBL_MIN
from libc.math cimport copysign, fabs, ilogb, ldexp, sqrt
from libc.string cimport memcpy, memset
from scipy.linalg.cython_lapack cimport dstein

from fastml._compiled.blas_integer cimport blas_int
from fastml._compiled.runtime cimport Arena, team_size
from fastml._compiled.simd cimport (
    Vec,
    absolute,
    add_scaled,
    ceil_div,
    count_up,
    dot,
    greatest,
    if_less,
    lanes,
    load,
    load_first,
    maximum,
    padded,
    round_up,
    splat,
    store,
    stride_of,
    total,
)

cdef enum:
    SIDE = 8  # of the squares on the diagonal, which are kept whole; whole vectors on every instruction set
    BAND = 4  # rows that are swept together
    PART_VALUES = 200000  # of the triangle, which one core's second-level cache mostly holds
    CHAINS = 4  # vectors of values that are bisected together, to hide the divisions' latency
    HALVINGS = 56  # take an interval around all the values to within rounding of the largest
    ROUNDINGS = 1000  # by which a vector may miss being an eigenvector, or being orthogonal to another

cdef double NEGLIGIBLE = 1e-200  # as a sum of squares, in a matrix whose largest entry is about 1


cdef struct Reduction:
    # Row m of A is folded onto its entry m - 1 by the reflection I - scales[m] v v', and then holds v.
    double* A  # the lower triangle
    Py_ssize_t n, stride
    double* scales
    double* diagonal
    double* beside  # beside[m] joins m - 1 and m


cdef double copy_triangle(const Reduction* reduction, const double* matrix) noexcept nogil:
    """Fill A's triangle from the matrix, in units of a power of two near its largest entry, which is returned."""
    cdef Py_ssize_t i, j, n = reduction.n, stride = reduction.stride, step = lanes(matrix)
    cdef Vec[double] reach = splat(<double>DBL_MIN)
    for i in range(n):
        for j in range(i // step + 1):
            reach = maximum(reach, absolute(load_first(matrix + i * n + j * step, min(step, i + 1 - j * step))))
    cdef double per_unit = ldexp(1, -ilogb(greatest(reach)))
    for i in range(round_up(n, SIDE)):
        memset(reduction.A + i * stride, 0, round_up(i + 1, SIDE) * sizeof(double))
    for i in range(n):
        for j in range(i + 1):
            reduction.A[i * stride + j] = matrix[i * n + j] * per_unit
        for j in range(i - i % SIDE, i):
            reduction.A[j * stride + i] = reduction.A[i * stride + j]
    return 1 / per_unit


cdef inline void sweep_band(double* A, Py_ssize_t stride, Py_ssize_t top, const double* v, const double* w,
                            const double* following, double* product) noexcept nogil:
    """A -= v w' + w v' in the band of rows from `top` on, which then adds its share of A `following` to the product."""
    cdef Vec[double] own_v[BAND]
    cdef Vec[double] own_w[BAND]
    cdef Vec[double] own_following[BAND]
    cdef Vec[double] row_sums[BAND]
    cdef Vec[double] entries, column_sums, vs, ws, followers
    cdef Py_ssize_t i, j = 0, corner = top - top % SIDE
    for i in range(BAND):
        own_v[i] = splat(<double>v[top + i])
        own_w[i] = splat(<double>w[top + i])
        own_following[i] = splat(<double>following[top + i])
        row_sums[i] = splat(<double>0)
    A += top * stride
    while j < corner + SIDE:
        vs = load(v + j)
        ws = load(w + j)
        followers = load(following + j) if j < corner else splat(<double>0)  # a whole square needs no mirror image
        column_sums = load(product + j)
        for i in range(BAND):
            entries = load(A + i * stride + j) - own_v[i] * ws - own_w[i] * vs
            store(A + i * stride + j, entries)
            row_sums[i] = row_sums[i] + entries * followers
            column_sums = column_sums + entries * own_following[i]
        store(product + j, column_sums)
        j += lanes(A)
    for i in range(BAND):
        product[top + i] += total(row_sums[i])


cdef void sweep_part(const Reduction* reduction, Py_ssize_t m, Py_ssize_t part, Py_ssize_t parts, const double* v,
                     const double* w, const double* following, double* product) noexcept nogil:
    """Every `parts`-th band of the first m rows. Sweeps go up and down in turn, to start with what is in the cache."""
    cdef Py_ssize_t turn, band, bands = ceil_div(ceil_div(m, BAND) - part, parts)
    memset(product, 0, round_up(m, SIDE) * sizeof(double))
    for turn in range(bands):
        band = turn if m % 2 else bands - 1 - turn
        sweep_band(reduction.A, reduction.stride, (band * parts + part) * BAND, v, w, following, product)


cdef void reflect_row(const Reduction* reduction, Py_ssize_t m, const double* v, const double* w,
                      double* following) noexcept nogil:
    """Find the reflection for row m, which has yet to lose v w' + w v'."""
    cdef const double* row = reduction.A + m * reduction.stride
    cdef Py_ssize_t j
    for j in range(m + 1):
        following[j] = row[j] - v[m] * w[j] - w[m] * v[j]
    reduction.diagonal[m] = following[m]
    memset(following + m, 0, SIDE * sizeof(double))
    if m == 0:
        return
    cdef double last = following[m - 1], rest = dot(following, following, m - 1)
    if rest < NEGLIGIBLE:
        reduction.beside[m] = last
        return
    cdef double folded = -copysign(sqrt(last * last + rest), last)
    following[m - 1] = last - folded
    reduction.beside[m] = folded
    reduction.scales[m] = 1 / (folded * (folded - last))


cdef int tridiagonalise(const Reduction* reduction, Arena arena) except -1:
    """Householder's method. One sweep applies a reflection, and multiplies the result by the next one's vector."""
    cdef Py_ssize_t m, j, part, parts = 1, n = reduction.n, room = round_up(n, SIDE) + SIDE
    while parts * PART_VALUES < n * n // 2:
        parts *= 2
    cdef double* v = <double*>arena.zeros((3 + parts) * room, sizeof(double))
    cdef double* following = v + room
    cdef double* w = following + room
    cdef double* products = w + room
    cdef double scale
    cdef int threads
    with nogil:
        for m in range(n - 1, -1, -1):
            reflect_row(reduction, m, v, w, following)
            threads = team_size(m * m / 2.0, parts)
            for part in prange(parts, num_threads=threads, schedule="static"):
                sweep_part(reduction, m, part, parts, v, w, following, products + part * room)
            v, following = following, v
            memcpy(reduction.A + m * reduction.stride, v, padded(v, m) * sizeof(double))

            # The reflection takes v w' + w v' from A, where w is p - (scale / 2) (p.v) v, and p is scale A v.
            scale = reduction.scales[m]
            memset(w, 0, (m + SIDE) * sizeof(double))
            for part in range(parts):
                for j in range(m):
                    w[j] += scale * products[part * room + j]
            add_scaled(w, -scale / 2 * dot(w, v, m), v, padded(v, m))
    return 0


cdef void bisect(const Reduction* reduction, double bound, Py_ssize_t rank, double* values) noexcept nogil:
    """CHAINS vectors of eigenvalues, in rising order from the one with `rank` below it. None is beyond the bound.

    As many values lie below x as T - x I has negative pivots.
    """
    cdef Vec[double] middle[CHAINS]
    cdef Vec[double] pivots[CHAINS]
    cdef Vec[double] below[CHAINS]
    cdef Vec[double] pivot, place, tiny = splat(NEGLIGIBLE), zero = splat(<double>0), one = splat(<double>1)
    cdef Py_ssize_t _, i, chain, step = lanes(values)
    for chain in range(CHAINS):
        middle[chain] = zero
    for _ in range(HALVINGS):
        for chain in range(CHAINS):
            pivots[chain] = one
            below[chain] = zero
        for i in range(reduction.n):
            for chain in range(CHAINS):
                pivot = (splat(reduction.diagonal[i]) - middle[chain]
                         - splat(reduction.beside[i] * reduction.beside[i]) / pivots[chain])
                pivots[chain] = if_less(absolute(pivot), tiny, zero - tiny, pivot)
                below[chain] = below[chain] + if_less(pivot, tiny, one, zero)
        bound /= 2
        for chain in range(CHAINS):
            place = count_up(<double>(rank + chain * step))
            middle[chain] = middle[chain] + if_less(place, below[chain], splat(-bound), splat(bound))
    for chain in range(CHAINS):
        store(values + chain * step, middle[chain])


cdef double gershgorin_bound(const Reduction* reduction) noexcept nogil:
    cdef Py_ssize_t i
    cdef double bound = 0
    for i in range(reduction.n):
        bound = max(bound, fabs(reduction.diagonal[i]) + fabs(reduction.beside[i]) + fabs(reduction.beside[i + 1]))
    return bound


cdef bint inverse_iteration(const Reduction* reduction, const double* values, blas_int count, double* vectors,
                            Arena arena) except -1:
    """The tridiagonal matrix's eigenvectors for these rising values, as rows. Returns whether all converged."""
    cdef blas_int info, n = reduction.n, stride = reduction.stride
    cdef blas_int[:, ::1] integers = np.ones((3, n), f"i{sizeof(blas_int)}")  # the first row: all are of one block
    cdef double* work = <double*>arena.take(5 * n, sizeof(double))
    with nogil:
        dstein(&n, reduction.diagonal, reduction.beside + 1, &count, <double*>values, &integers[0, 0], &n, vectors,
               &stride, work, &integers[1, 0], &integers[2, 0], &info)
    return info == 0


cdef bint is_sound(const Reduction* reduction, double bound, double value, const double* vectors,
                   Py_ssize_t index) noexcept nogil:
    """Whether this row is an eigenvector of the tridiagonal matrix, and orthogonal to the rows before it."""
    cdef Py_ssize_t i, n = reduction.n
    cdef const double* vector = vectors + index * reduction.stride
    cdef double residual, tolerance = ROUNDINGS * DBL_EPSILON
    for i in range(n):
        residual = (reduction.beside[i] * vector[max(i - 1, 0)] + (reduction.diagonal[i] - value) * vector[i]
                    + reduction.beside[i + 1] * vector[min(i + 1, n - 1)])
        if not fabs(residual) <= tolerance * bound:
            return False
    for i in range(index):
        if not fabs(dot(vector, vectors + i * reduction.stride, n)) <= tolerance:
            return False
    return True


cdef void reflect_back(const Reduction* reduction, double* vectors, Py_ssize_t count) noexcept nogil:
    """Turn eigenvectors of the tridiagonal matrix into those of the matrix given."""
    cdef Py_ssize_t m, i
    cdef const double* v
    cdef double* vector
    for m in range(2, reduction.n):
        v = reduction.A + m * reduction.stride
        for i in range(count):
            vector = vectors + i * reduction.stride
            add_scaled(vector, -reduction.scales[m] * dot(v, vector, padded(v, m)), v, padded(v, m))


def largest_eigenpairs(const double[:, ::1] matrix, Py_ssize_t count):
    """The `count` largest values of a symmetric matrix in rising order, and their vectors as rows.

    Only the lower triangle is read. The result is None if inverse iteration fails, as it may among many equal values.
    """
    cdef Py_ssize_t i, group, n = len(matrix), together = CHAINS * lanes(<double*>NULL), faults = 0
    if matrix.shape[1] != n or not 0 < count <= n:
        raise ValueError("the matrix must be square, with at least as many values as are wanted")
    cdef Arena arena = Arena()
    cdef Py_ssize_t stride = stride_of(<double*>NULL, round_up(n, SIDE))
    cdef double* A = <double*>arena.take(round_up(n, SIDE) * stride, sizeof(double))
    cdef double* lines = <double*>arena.zeros(3 * n + 1, sizeof(double))
    cdef Reduction reduction = Reduction(A, n, stride, lines, lines + n, lines + 2 * n)
    cdef double unit = copy_triangle(&reduction, &matrix[0, 0])
    tridiagonalise(&reduction, arena)

    cdef double bound = gershgorin_bound(&reduction)
    cdef double[::1] values = np.empty(round_up(count, together))
    cdef int threads = team_size(<double>HALVINGS * n * len(values), ceil_div(count, together))
    for group in prange(ceil_div(count, together), nogil=True, num_threads=threads, schedule="static"):
        bisect(&reduction, bound, n - count + group * together, &values[group * together])

    cdef double* vectors = <double*>arena.zeros(count * stride, sizeof(double))
    if not inverse_iteration(&reduction, &values[0], count, vectors, arena):
        return None
    threads = team_size(n * n * count / 4.0, ceil_div(count, BAND))
    for i in prange(count, nogil=True, num_threads=threads, schedule="dynamic"):
        faults += not is_sound(&reduction, bound, values[i], vectors, i)
    if faults:
        return None
    for group in prange(ceil_div(count, BAND), nogil=True, num_threads=threads, schedule="dynamic"):
        reflect_back(&reduction, vectors + group * BAND * stride, min(<Py_ssize_t>BAND, count - group * BAND))
    cdef double[:, ::1] result = np.empty((count, n))
    for i in range(count):
        memcpy(&result[i, 0], vectors + i * stride, n * sizeof(double))
    return unit * values.base[:count], result.base
