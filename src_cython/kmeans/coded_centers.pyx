"""Rows measured against many long centres in bytes.

That widens their bounds by the rounding, and leaves more near ties to be settled by direct differences, but gives the
same labels.
"""

from cython cimport floating
from libc.math cimport INFINITY, sqrt

from fastml._compiled.labelling cimport Search, WIDEST, label_lanes
from fastml._compiled.rows cimport RowSubset, Rows, dense_distance
from fastml._compiled.runtime cimport Arena
from fastml._compiled.screening cimport Strip, can_screen, coded_products, encode, set_strip
from fastml._compiled.simd cimport ceil_div, lanes
from fastml._compiled.tile cimport strip_width

cdef enum:
    CODED_COLUMNS = 128  # with fewer, rounding a row to bytes and settling its ties cost more than the products save
    CODED_CENTERS = 64  # likewise
    CODED_VALUES = 40000  # likewise, in all the centres
    CODED_SPACING = 16  # radii of the rounding between neighbouring centres; with fewer, bounds from bytes skip nothing
    SPACING_PROBES = 8  # centres whose nearest neighbours are found, to judge that


cdef bint worth_coding(const Search* search) noexcept nogil:
    cdef Py_ssize_t k = search.centers.n, d = search.X.d
    return (can_screen(&search.X) and search.X.n >= 4 * WIDEST
            and d >= CODED_COLUMNS and k >= CODED_CENTERS and k * d >= CODED_VALUES)


cdef double center_spacing(const floating* centers, Py_ssize_t k, Py_ssize_t d) noexcept nogil:
    """The mean distance from a few of the centres to the next nearest."""
    cdef Py_ssize_t probe, own, j
    cdef double nearest, spacing = 0
    for probe in range(SPACING_PROBES):
        own = probe * k // SPACING_PROBES
        nearest = INFINITY
        for j in range(k):
            if j != own:
                nearest = min(nearest, dense_distance(centers + own * d, centers + j * d, d, centers + (j + 1) * d))
        spacing += sqrt(nearest) / SPACING_PROBES
    return spacing


cdef int code_centers(Search* search, Search* coded, const floating* centers, Arena arena) except -1:
    """Make `coded` the search among the centres rounded to bytes, and use it if they can still be told apart."""
    cdef Py_ssize_t j, k = search.centers.n, d = search.X.d
    cdef Rows given = Rows(centers, NULL, NULL, k, d, d, search.X.single, NULL)
    cdef floating* half_norms = <floating*>arena.take(k, sizeof(floating))
    coded[0] = search[0]
    encode(&coded.codes, &given, <const floating*>search.origin, arena)
    coded.half_norms = half_norms
    coded.radius = 0
    for j in range(k):
        half_norms[j] = (<const floating*>coded.codes.norms)[j] / 2
        coded.radius = max(coded.radius, <double>(<const floating*>coded.codes.radii)[j])
    if CODED_SPACING * coded.radius < center_spacing(centers, k, d):
        search.coded = coded
    return 0


cdef Py_ssize_t label_coded_rows(const Search* search, const Py_ssize_t* rows, Py_ssize_t count, Strip* strip,
                                 floating* scores) noexcept nogil:
    """`label_rows` in bytes. Returns how many rows it labelled: all, unless it met too many ties."""
    cdef Py_ssize_t vector, first, lane, k = search.centers.n, wide = strip_width(scores), step = lanes(scores)
    for vector in range(ceil_div(count, step)):
        first = vector * step
        lane = first % wide
        if lane == 0:  # a panel's scores serve several vectors of rows
            set_strip(strip, &search.X, RowSubset(rows, first, min(wide, count - first)),
                      <const floating*>search.origin)
            coded_products(&search.codes, 0, k, strip, scores)
        if not label_lanes(search, rows + first, min(step, count - first), <const floating*>strip.rows.norms + lane,
                           <const floating*>strip.rows.radii + lane, scores + lane, scores + k * wide):
            return first
    return count
