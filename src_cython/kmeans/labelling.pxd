from cython cimport floating
from libc.math cimport sqrt
from libc.stdint cimport int32_t

from fastml._compiled.rows cimport RowSubset, Rows, distance_to_point, prefetch_row
from fastml._compiled.runtime cimport Arena
from fastml._compiled.screening cimport Coded
from fastml._compiled.simd cimport Vec, if_less, maximum, minimum, splat, square_root
from fastml._compiled.tile cimport Ahead, ahead_of

cdef enum:
    BLOCK = 1024  # rows screened at a time
    WIDEST = 64  # rows in a panel, at most
    CODED_SPEEDUP = 5  # of a panel that is scored in bytes


cdef struct Search:
    Rows X, centers
    const void* origin
    void* staged_centers  # (k, stride) less the origin, or (d, padded k) for a sparse X
    void* half_norms
    double* norms  # of the centres as given, for a sparse X
    Py_ssize_t stride, groups, group_size
    double rounding  # the relative error of a sum of d products
    bint unordered  # the entries of sparse rows may be in any order, and may repeat, so no distance can be measured
    int32_t* labels
    void* upper  # NULL when no bounds are kept
    void* lower  # (n, groups)
    const void* drift  # how far each centre has moved since the bounds were set
    void* group_drift
    const Search* fast  # the same search among the centres that drifted farthest, or NULL
    const void* fast_labels
    double excess_drift  # the largest drift of any centre, less the largest of a slow one
    const Search* coded  # the same search with the centres rounded to bytes, or NULL
    Coded codes
    double radius  # the most that the rounding moved a centre


cdef inline double distance(const Search* search, Py_ssize_t row, Py_ssize_t center, const floating* like,
                            Py_ssize_t upcoming) noexcept nogil:
    cdef const floating* point = <const floating*>search.centers.values + center * search.centers.d
    return sqrt(distance_to_point(&search.X, row, point, search.norms[center], upcoming))


cdef inline Vec[floating] lower_bound_of(const Search* search, Vec[floating] norm, Vec[floating] score,
                                         const floating* like) noexcept nogil:
    """A lower bound on the distance that gave this score."""
    cdef Vec[floating] two = splat(<floating>2)
    cdef Vec[floating] rounding = splat(<floating>(2 * search.rounding))  # a squared distance is twice a score
    score = (norm + two * score) * (splat(<floating>1) - two * rounding) - splat(<floating>3) * rounding * norm
    return square_root(maximum(score, splat(<floating>0)))


cdef inline void rank(const floating* like, Vec[floating] score, Vec[floating] place, Vec[floating]* first,
                      Vec[floating]* runner_up, Vec[floating]* leader) noexcept nogil:
    """Update each lane's least score, its next least, and the centre that has the least."""
    leader[0] = if_less(score, first[0], place, leader[0])
    runner_up[0] = minimum(maximum(score, first[0]), runner_up[0])
    first[0] = minimum(score, first[0])


cdef inline Ahead rows_ahead(const Search* search, const Py_ssize_t* rows, Py_ssize_t count,
                             const floating* like) noexcept nogil:
    """The next panel's rows, with those between them; or if they are far apart, nothing but a hint for each."""
    cdef const floating* X = <const floating*>search.X.values
    cdef Py_ssize_t i, d = search.X.d
    if count > 0 and search.X.columns == NULL:
        if 0 <= rows[count - 1] - rows[0] < 2 * count:
            return ahead_of(X + rows[0] * d, (rows[count - 1] + 1 - rows[0]) * d, NULL)
        for i in range(count):
            prefetch_row(X + rows[i] * d, d - 1)
    return Ahead(NULL, NULL, NULL)


cdef int prepare(Search* search, X, const floating[:, ::1] centers, Arena arena) except -1
cdef void score_panel(const Search* search, RowSubset rows, floating* norms, floating* scores, floating* scratch,
                      Ahead* ahead) noexcept nogil
cdef bint label_lanes(const Search* search, const Py_ssize_t* rows, Py_ssize_t count, const floating* norms,
                      const floating* radii, const floating* scores, floating* minima) noexcept nogil
cdef void label_rows(const Search* search, const Py_ssize_t* rows, Py_ssize_t count, floating* scratch) noexcept nogil
