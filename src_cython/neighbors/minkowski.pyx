"""Search by a Minkowski distance, as a scan of all rows.

Queries lie across the lanes and rows stream past them, in float32. That only screens: a pair that rounding could
have put beyond the query's limit is measured again from the rows as they were given.
"""

from cython cimport floating
from cython.parallel cimport prange, threadid
from libc.float cimport DBL_EPSILON, FLT_EPSILON, FLT_MIN
from libc.math cimport INFINITY, exp, fabs, pow

from fastml._compiled.found cimport Neighbours, Results, offer
from fastml._compiled.norms cimport CHEBYSHEV, EUCLIDEAN, MANHATTAN, OTHER_POWER, Norm, add_gap
from fastml._compiled.rows cimport RowSubset, Rows, dense_distance, find_origin, view_any_rows
from fastml._compiled.runtime cimport Arena, InterruptCheck, team_size
from fastml._compiled.simd cimport (
    MOST_LANES,
    TILE_VECTORS,
    VECTOR_BYTES,
    Vec,
    absolute,
    ceil_div,
    exponential,
    greatest,
    lanes,
    less_bits,
    load,
    load_first,
    logarithm,
    lowest_bit,
    maximum,
    round_up,
    splat,
    total,
)

cdef enum:
    TILE_ROWS = 4
    BLOCK = 16  # rows that are screened against the same thresholds
    PANEL = 256  # queries that share the rounding of a block
    STRETCH = 32  # columns after which a tile is given up if all its pairs are too far apart already
    FEW = 6  # so many queries are measured directly, since they would leave most lanes empty
    CHUNKS = 8  # of queries, if there are enough, for the threads to share

cdef double LARGEST_SCREENED = 1e18  # beyond this a square may overflow float32
cdef double UNDERFLOW = 1e-34  # more than it can change a term
cdef float LEAST_EXPONENT = -80  # of a term, which is then under UNDERFLOW and not yet a slow denormal
cdef double POWER_ERROR = 1e-3  # more than a power loses as the exponential of a logarithm


cdef struct Scan:
    Rows queries, rows
    const double* origin
    Norm norm
    double power
    double growth  # the factor by which rounding may lengthen a screened distance
    Py_ssize_t chunk


cdef struct Panel:
    # One thread's queries.
    Py_ssize_t top, count
    Neighbours* near[PANEL]
    double lengths[PANEL]  # Manhattan, from the origin
    float thresholds[PANEL]
    float* packed  # strips of (d, strip width)
    float* block  # (BLOCK, d)
    double* widened  # (chunk + 1, d): for float32 data, the queries and then a row


cdef inline Py_ssize_t strip_width() noexcept nogil:
    return TILE_VECTORS * (VECTOR_BYTES // sizeof(float))


cdef inline const double* as_doubles(const Rows* X, Py_ssize_t row, Py_ssize_t count, double* room) noexcept nogil:
    cdef const float* values = <const float*>X.values + row * X.d
    cdef Py_ssize_t j
    if not X.single:
        return <const double*>X.values + row * X.d
    for j in range(count * X.d):
        room[j] = values[j]
    return room


cdef inline double along_columns(Norm norm, const Scan* scan, const double* a, const double* b) noexcept nogil:
    cdef Py_ssize_t j = 0, d = scan.rows.d, step = lanes(a)
    cdef Vec[double] sums = splat(0.0)
    while j + step <= d:
        sums = add_gap(norm, scan.power, sums, load(a + j) - load(b + j))
        j += step
    sums = add_gap(norm, scan.power, sums, load_first(a + j, d - j) - load_first(b + j, d - j))
    return greatest(sums) if norm == CHEBYSHEV else total(sums)


cdef inline double measure(const Scan* scan, const Panel* panel, const double* queries, Py_ssize_t lane,
                           Py_ssize_t row) noexcept nogil:
    """The reduced distance. A Euclidean one has the bits that `topk` gives, so that one of those can be a radius."""
    cdef Py_ssize_t j, d = scan.rows.d
    cdef const float* single = <const float*>scan.rows.values + row * d
    if scan.norm == EUCLIDEAN and scan.rows.single and scan.queries.single:
        return dense_distance(single, <const float*>scan.queries.values + (panel.top + lane) * d, d, single)
    cdef const double* x = as_doubles(&scan.rows, row, 1, panel.widened + scan.chunk * d)
    cdef const double* query = queries + lane * d
    if scan.norm == EUCLIDEAN:
        return dense_distance(x, query, d, x)
    if scan.norm == CHEBYSHEV:
        return along_columns(CHEBYSHEV, scan, x, query)
    if scan.norm == OTHER_POWER:
        return along_columns(OTHER_POWER, scan, x, query)
    cdef double distance = along_columns(MANHATTAN, scan, x, query)
    if distance * (1 - 2 * d * DBL_EPSILON) > panel.near[lane].limit.first:
        return distance
    distance = 0
    for j in range(d):  # in the columns' order, so that the same rows tie as in a tree, and on any processor
        distance += fabs(x[j] - query[j])
    return distance


cdef inline float threshold_for(const Scan* scan, const Panel* panel, Py_ssize_t lane, Results results) noexcept nogil:
    """No row that the query wants has a screened distance above this.

    Rounding moves a point by a share of its length, and a wanted row is no longer than the query and its reach.
    """
    if panel.near[lane].limit.first <= 0:  # a later row could only tie
        return -1
    cdef double reach = results.root(panel.near[lane].limit.first)
    if not reach + panel.lengths[lane] < LARGEST_SCREENED:
        return INFINITY
    reach = (reach + 2 * FLT_EPSILON * panel.lengths[lane]) * scan.growth
    if scan.norm == OTHER_POWER:
        reach = pow(reach, scan.power) * (1 + POWER_ERROR)
    return (reach * reach if scan.norm == EUCLIDEAN else reach) + UNDERFLOW * scan.rows.d


cdef void pack_queries(const Scan* scan, Panel* panel, const double* queries, Results results) noexcept nogil:
    cdef Py_ssize_t lane, j, d = scan.rows.d, width = strip_width()
    cdef float* packed
    cdef double value, length
    for lane in range(round_up(panel.count, width)):
        packed = panel.packed + (lane - lane % width) * d + lane % width
        length = 0
        for j in range(d):
            value = queries[lane * d + j] - scan.origin[j] if lane < panel.count else 0
            packed[j * width] = <float>value
            length += fabs(value)
        panel.lengths[lane] = length
        panel.thresholds[lane] = threshold_for(scan, panel, lane, results) if lane < panel.count else -1


cdef inline void round_rows(const floating* rows, Py_ssize_t count, Py_ssize_t d, const double* origin,
                            float* block) noexcept nogil:
    cdef Py_ssize_t i, j
    for i in range(count):
        for j in range(d):
            block[i * d + j] = <float>(rows[i * d + j] - origin[j])


cdef inline Vec[float] add_rough_gap(Norm norm, float power, Vec[float] reduced, Vec[float] gap) noexcept nogil:
    if norm == EUCLIDEAN:
        return reduced + gap * gap
    if norm == MANHATTAN:
        return reduced + absolute(gap)
    if norm == CHEBYSHEV:
        return maximum(reduced, absolute(gap))
    cdef Vec[float] exponent = splat(power) * logarithm(maximum(absolute(gap), splat(<float>FLT_MIN)))
    return reduced + exponential(maximum(splat(LEAST_EXPONENT), exponent))


cdef inline bint all_beyond(Vec[float] sums[TILE_ROWS][4], const float* thresholds) noexcept nogil:
    cdef Py_ssize_t i, v, step = lanes(thresholds)
    cdef unsigned beyond = (1 << step) - 1
    for i in range(TILE_ROWS):
        for v in range(TILE_VECTORS):
            beyond &= less_bits(load(thresholds + v * step), sums[i][v])
    return beyond == <unsigned>(1 << step) - 1


cdef inline Py_ssize_t screen_by(Norm norm, const Scan* scan, const float* block, const float* strip,
                                 const float* thresholds, unsigned* hits) noexcept nogil:
    cdef Vec[float] sums[TILE_ROWS][4]
    cdef Vec[float] value, gap
    cdef float power = scan.power
    cdef Py_ssize_t tile, i, j, v, count = 0, d = scan.rows.d, step = lanes(block)
    cdef unsigned passed
    for tile in range(BLOCK // TILE_ROWS):
        for i in range(TILE_ROWS):
            for v in range(TILE_VECTORS):
                sums[i][v] = splat(<float>0)
        for j in range(d):
            for i in range(TILE_ROWS):
                value = splat(<float>block[(tile * TILE_ROWS + i) * d + j])
                for v in range(TILE_VECTORS):
                    gap = load(strip + (j * TILE_VECTORS + v) * step) - value
                    sums[i][v] = add_rough_gap(norm, power, sums[i][v], gap)
            if <size_t>j % STRETCH == STRETCH - 1 and all_beyond(sums, thresholds):
                break
        for i in range(TILE_ROWS):  # without branches, since hits come at random
            for v in range(TILE_VECTORS):
                passed = less_bits(load(thresholds + v * step), sums[i][v]) ^ ((1 << step) - 1)
                hits[count] = (tile * TILE_ROWS + i) << 24 | (v * step) << 16 | passed
                count += passed != 0
    return count


cdef Py_ssize_t screen(const Scan* scan, const float* block, const float* strip, const float* thresholds,
                       unsigned* hits) noexcept nogil:
    """List the pairs that are not above their thresholds: a byte for the row, one for a first lane, and lanes' bits."""
    if scan.norm == EUCLIDEAN:
        return screen_by(EUCLIDEAN, scan, block, strip, thresholds, hits)
    if scan.norm == MANHATTAN:
        return screen_by(MANHATTAN, scan, block, strip, thresholds, hits)
    if scan.norm == CHEBYSHEV:
        return screen_by(CHEBYSHEV, scan, block, strip, thresholds, hits)
    return screen_by(OTHER_POWER, scan, block, strip, thresholds, hits)


cdef void scan_block(const Scan* scan, Panel* panel, const double* queries, Py_ssize_t top, Py_ssize_t count,
                     Results results) noexcept nogil:
    cdef unsigned hits[BLOCK * 4]
    cdef unsigned passed
    cdef Py_ssize_t strip, first, hit, row, lane, d = scan.rows.d
    if scan.rows.single:
        round_rows(<const float*>scan.rows.values + top * d, count, d, scan.origin, panel.block)
    else:
        round_rows(<const double*>scan.rows.values + top * d, count, d, scan.origin, panel.block)
    for strip in range(ceil_div(panel.count, strip_width())):
        first = strip * strip_width()
        for hit in range(screen(scan, panel.block, panel.packed + first * d, &panel.thresholds[first], hits)):
            row = hits[hit] >> 24
            passed = hits[hit] & 0xffff if row < count else 0
            while passed:
                lane = first + (hits[hit] >> 16 & 0xff) + lowest_bit(passed)
                passed &= passed - 1
                if lane < panel.count:
                    offer(panel.near[lane], measure(scan, panel, queries, lane, top + row), top + row)
                    if results.count:
                        panel.thresholds[lane] = threshold_for(scan, panel, lane, results)


cdef void scan_chunk(const Scan* scan, Panel* panel, Py_ssize_t top, Py_ssize_t thread, Results results,
                     InterruptCheck interrupt) noexcept nogil:
    cdef Py_ssize_t block, first, count, row, lane
    panel.top = top
    panel.count = min(scan.chunk, scan.queries.n - top)
    cdef const double* queries = as_doubles(&scan.queries, top, panel.count, panel.widened)
    for lane in range(panel.count):
        panel.near[lane] = results.start(top + lane, thread * scan.chunk + lane)
    if panel.count > FEW:
        pack_queries(scan, panel, queries, results)
    for block in range(ceil_div(scan.rows.n, BLOCK)):
        if block % 64 == 0 and interrupt.stopped():
            return
        first = block * BLOCK
        count = min(<Py_ssize_t>BLOCK, scan.rows.n - first)
        if panel.count > FEW:
            scan_block(scan, panel, queries, first, count, results)
            continue
        for lane in range(panel.count):
            for row in range(first, first + count):
                offer(panel.near[lane], measure(scan, panel, queries, lane, row), row)
    for lane in range(panel.count):
        results.finish(top + lane, panel.near[lane])


cdef const double* origin_of(const Rows* X, Arena arena) except NULL:
    cdef Rows origin = X[0]
    cdef double* room = <double*>arena.take(2 * round_up(X.d, MOST_LANES), sizeof(double))
    origin.values = room
    if X.single:
        find_origin(X, RowSubset(NULL, 0, X.n), <float*>room)
    else:
        find_origin(X, RowSubset(NULL, 0, X.n), room)
    return as_doubles(&origin, 0, 1, room + X.d)


cdef Results search(queries, X, Results results):
    cdef Arena arena = Arena()
    cdef Scan scan
    view_any_rows(&scan.queries, queries, arena.blocks)
    view_any_rows(&scan.rows, X, arena.blocks)
    if scan.queries.d != scan.rows.d or scan.queries.columns != NULL or scan.rows.columns != NULL:
        raise ValueError("the queries and X must be dense, and have the same width")
    cdef Py_ssize_t i, n = scan.queries.n, d = scan.rows.d
    scan.norm = results.norm
    scan.power = results.power
    scan.origin = origin_of(&scan.rows, arena)
    scan.growth = exp((d + 8) * <double>FLT_EPSILON)
    scan.chunk = max(1, min(round_up(ceil_div(n, CHUNKS), strip_width()), <Py_ssize_t>PANEL, n))
    cdef int threads = team_size(n * (scan.rows.n * (d / 16.0) + 2000), ceil_div(n, scan.chunk))
    cdef Panel* panels = <Panel*>arena.take(threads, sizeof(Panel))
    for i in range(threads):
        panels[i].packed = <float*>arena.take(round_up(scan.chunk, strip_width()) * d, sizeof(float))
        panels[i].block = <float*>arena.zeros(BLOCK * d, sizeof(float))
        panels[i].widened = <double*>arena.take((scan.chunk + 1) * d, sizeof(double))
    results.reserve(threads * scan.chunk)
    cdef InterruptCheck interrupt = InterruptCheck()
    for i in prange(ceil_div(n, scan.chunk), nogil=True, num_threads=threads, schedule="dynamic"):
        scan_chunk(&scan, panels + threadid(), i * scan.chunk, threadid(), results, interrupt)
    interrupt.check()
    return results


def nearest(queries, X, double power, Py_ssize_t count):
    """The distances to, and the numbers of, each query's `count` nearest rows of X, nearest first.

    If too few rows are at a finite distance, the rest are -1 at an infinite one.
    """
    return search(queries, X, Results(len(queries), power, count)).nearest()


def within(queries, X, double power, double radius):
    """The distances to, and the numbers of, the rows within `radius`, nearest first; and where each query's start."""
    return search(queries, X, Results(len(queries), power, None, radius)).within()


def members(queries, X, double power, double radius):
    """The numbers of the rows within `radius`, in their own order; and where each query's start."""
    return search(queries, X, Results(len(queries), power, None, radius)).members()
