"""The vector type of simd.h, and the short loops over it that many kernels need.

Cython deduces a template argument from a fused type, as in `load(pointer)` and `splat(<floating>0)`, but
rejects the explicit `load[floating](pointer)`. The build makes `inline` binding, so constant arguments fold away.
"""

from cython cimport floating
from libc.math cimport INFINITY, log
from libc.stdint cimport int8_t, int32_t, uint8_t


cdef extern from "simd.h" nogil:
    enum:
        VECTOR_BYTES
        TILE_VECTORS
        BYTE_TILE_ROWS
    const double LOG2_E

    cppclass Vec[T]:
        Vec[T] operator+(Vec[T])
        Vec[T] operator-(Vec[T])
        Vec[T] operator*(Vec[T])
        Vec[T] operator/(Vec[T])

    Py_ssize_t lanes[T](const T*)
    Vec[T] splat[T](T)
    Vec[T] count_up[T](T)
    Vec[T] load[T](const T*)
    Vec[T] load_first[T](const T*, Py_ssize_t)
    Vec[double] load_double[T](const T*)
    Vec[T] load_integers[T](const int32_t*, const T*)
    void store[T](T*, Vec[T])
    void store_first[T](T*, Vec[T], Py_ssize_t)
    void store_integers[I, T](I*, Vec[T])
    void prefetch(const void*)

    Vec[T] if_less[T](Vec[T], Vec[T], Vec[T], Vec[T])
    Vec[T] minimum[T](Vec[T], Vec[T])
    Vec[T] maximum[T](Vec[T], Vec[T])
    unsigned less_bits[T](Vec[T], Vec[T])
    unsigned differing_bits(const int32_t*, const int32_t*)
    int lowest_bit(unsigned)
    Py_ssize_t list_bits(unsigned, Py_ssize_t, Py_ssize_t*)

    T total[T](Vec[T])
    T least[T](Vec[T])
    T greatest[T](Vec[T])
    void transpose[T](Vec[T]*)

    Vec[T] absolute[T](Vec[T])
    Vec[T] square_root[T](Vec[T])
    Vec[T] positive_root[T](Vec[T])
    Vec[T] rough_reciprocal[T](Vec[T])
    Vec[T] over_root[T](Vec[T], Vec[T], Vec[T])
    Vec[double] product_error(Vec[double], Vec[double], Vec[double])
    Vec[T] power_of_two[T](Vec[T])
    Vec[T] exponential[T](Vec[T])
    Vec[T] hyperbolic_tangent[T](Vec[T])
    Vec[T] logarithm[T](Vec[T])

    bint has_byte_products()
    void byte_tile[T](const int8_t*, const int32_t*, const uint8_t*, Py_ssize_t, int32_t*, const T*)

    Vec[int32_t] add_pair_products(Vec[int32_t], Vec[int32_t], Vec[int32_t])
    Vec[int32_t] absolute_pairs(Vec[int32_t])
    Vec[float] to_floats(Vec[int32_t])

    unsigned flush_denormals()  # restore before any parallel region: a new OpenMP thread would keep the mode for good
    void restore_denormals(unsigned)


cdef enum:
    MOST_LANES = 16
    CACHE_LINE = 64


cdef inline Py_ssize_t ceil_div(Py_ssize_t count, Py_ssize_t step) noexcept nogil:
    return (count + step - 1) // step


cdef inline Py_ssize_t round_up(Py_ssize_t count, Py_ssize_t step) noexcept nogil:
    return ceil_div(count, step) * step


cdef inline Py_ssize_t padded(const floating* like, Py_ssize_t count) noexcept nogil:
    """`count` rounded up to whole vectors."""
    return round_up(count, lanes(like))


cdef inline Py_ssize_t stride_of(const floating* like, Py_ssize_t count) noexcept nogil:
    """A row length for scratch matrices: whole vectors, and never a stride that maps rows to few cache sets."""
    cdef Py_ssize_t size = sizeof(floating), length = padded(like, count)
    return length + CACHE_LINE // size if length * size > 256 and length * size % 256 == 0 else length


cdef inline double dot(const floating* a, const floating* b, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t j = 0, step = lanes(a)
    cdef Vec[floating] even = splat(<floating>0), odd = even
    while j + 2 * step <= count:
        even = even + load(a + j) * load(b + j)
        odd = odd + load(a + j + step) * load(b + j + step)
        j += 2 * step
    if j + step <= count:
        even = even + load(a + j) * load(b + j)
        j += step
    return total(even + odd + load_first(a + j, count - j) * load_first(b + j, count - j))


cdef inline double squared_distance(const floating* a, const floating* b, Py_ssize_t count,
                                    const floating* wanted) noexcept nogil:
    """|a - b|^2 by direct differences. As many values at `wanted` are fetched meanwhile."""
    cdef Py_ssize_t i, j = 0, step = lanes(a)
    cdef Vec[floating] sums[4]
    cdef Vec[floating] gap
    for i in range(4):
        sums[i] = splat(<floating>0)
    while j + 4 * step <= count:
        for i in range(4):
            prefetch(wanted + j)
            gap = load(a + j) - load(b + j)
            sums[i] = sums[i] + gap * gap
            j += step
    while j + step <= count:
        prefetch(wanted + j)
        gap = load(a + j) - load(b + j)
        sums[0] = sums[0] + gap * gap
        j += step
    prefetch(wanted + j)
    gap = load_first(a + j, count - j) - load_first(b + j, count - j)
    return total((sums[0] + sums[1]) + (sums[2] + sums[3] + gap * gap))


cdef inline void add_scaled(floating* to, floating scale, const floating* values, Py_ssize_t count) noexcept nogil:
    """to += scale * values, where `count` is whole vectors."""
    cdef Py_ssize_t j, step = lanes(values)
    for j in range(count // step):
        store(to + j * step, load(to + j * step) + splat(scale) * load(values + j * step))


cdef inline double softmax(floating* row, Py_ssize_t size) noexcept nogil:
    """Turn a padded row of scores into probabilities, and return the log of their normaliser."""
    cdef Py_ssize_t j, step = lanes(row), vectors = ceil_div(size, step)
    cdef floating* last = row + (vectors - 1) * step
    cdef Vec[floating] values = splat(<floating>-INFINITY), sums = splat(<floating>0)
    store(last, if_less(count_up(<floating>(last - row)), splat(<floating>size), load(last), values))
    for j in range(vectors):
        values = maximum(values, load(row + j * step))
    cdef floating highest = greatest(values)
    for j in range(vectors):
        values = exponential(load(row + j * step) - splat(highest))
        sums = sums + values
        store(row + j * step, values)
    cdef floating normaliser = total(sums)
    for j in range(vectors):
        store(row + j * step, load(row + j * step) * splat(<floating>1 / normaliser))
    return highest + log(normaliser)
