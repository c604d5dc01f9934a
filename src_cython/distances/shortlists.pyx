"""Each query's nearest rows, exactly, by way of a shortlist of those that their rounded distances cannot rule out.

A row joins a query's list unless k others are surely nearer. A full list is pruned by the same rule, and only the rows
that are left at the end are measured by direct differences.
"""

from cython cimport floating
from libc.math cimport INFINITY, sqrt
from libcpp.algorithm cimport sort

from fastml._compiled.rows cimport RowSubset, Rows, chosen, dense_distance, within
from fastml._compiled.runtime cimport Arena, InterruptCheck
from fastml._compiled.screening cimport Coded, Strip, can_screen, coded_products, encode, make_strips, set_strip
from fastml._compiled.simd cimport (
    BYTE_TILE_ROWS,
    CACHE_LINE,
    MOST_LANES,
    TILE_VECTORS,
    Vec,
    ceil_div,
    greatest,
    if_less,
    lanes,
    least,
    less_bits,
    load,
    lowest_bit,
    maximum,
    minimum,
    prefetch,
    round_up,
    splat,
    square_root,
    store,
    total,
)
from fastml._compiled.tile cimport strip_width

cdef enum:
    FEWEST_COLUMNS = 24  # with fewer, the products are a small part of a search
    FEWEST_QUERIES = 64  # fewer do not repay rounding the rows
    ROWS_PER_PLACE = 16  # rows for each place in a list, at least, or too few are ruled out
    BLOCK = 2 * BYTE_TILE_ROWS  # rows that meet a strip of queries together
    HALVINGS = 24  # at most, in the search for a list's k-th bound
    LOOKAHEAD = 6000  # bytes of rows between the one being measured and the one being fetched
    MEASURED_SHARE = 32  # once one pair in so many has had to be measured, exact products are quicker


cdef inline Py_ssize_t list_capacity(Py_ssize_t k) noexcept nogil:
    """Pruning leaves about 2k rows, and should be rare."""
    return round_up(4 * k + 64, MOST_LANES)


cdef bint worth_sifting(const Rows* X, const Rows* queries, Py_ssize_t k) noexcept nogil:
    return (can_screen(X) and X.d >= FEWEST_COLUMNS and queries.n >= FEWEST_QUERIES
            and X.n >= ROWS_PER_PLACE * list_capacity(k))


cdef Sieve* make_sieves(int count, const Rows* X, const Rows* queries, const floating* origin, Py_ssize_t panel,
                        Py_ssize_t k, Arena arena) except NULL:
    """Workspaces for `count` threads, which share one rounded copy of X."""
    cdef Sieve* sieves = <Sieve*>arena.take(count, sizeof(Sieve))
    cdef Sieve* sieve
    cdef Coded coded
    cdef Py_ssize_t i, wide = strip_width(origin)
    encode(&coded, X, origin, arena)
    for i in range(count):
        sieve = sieves + i
        sieve.X = X
        sieve.queries = queries
        sieve.coded = coded
        sieve.strips = make_strips(ceil_div(panel, wide), X.d, origin, arena)
        sieve.k = k
        sieve.capacity = list_capacity(k)
        sieve.lists = <Found*>arena.take(panel * (sieve.capacity + k), sizeof(Found))
        sieve.lengths = <Py_ssize_t*>arena.take(panel, sizeof(Py_ssize_t))
        sieve.reaches = arena.zeros(round_up(panel, wide), sizeof(floating))
        sieve.bounds = <double*>arena.zeros(2 * sieve.capacity, sizeof(double))
    return sieves


cdef inline Found* list_of(const Sieve* sieve, Py_ssize_t place) noexcept nogil:
    return sieve.lists + place * (sieve.capacity + sieve.k)


cdef inline double query_radius(const Sieve* sieve, Py_ssize_t place, const floating* like) noexcept nogil:
    return (<const floating*>sieve.strips[place // strip_width(like)].rows.radii)[place % strip_width(like)]


cdef double above_least(double* values, Py_ssize_t count, Py_ssize_t k) noexcept nogil:
    """A number that k of the values do not exceed, and few more. Bisection has none of a selection's branches."""
    cdef Py_ssize_t _, i, step = lanes(values)
    cdef Vec[double] below, zero = splat(<double>0), one = splat(<double>1), lowest = splat(values[0]), highest = lowest
    for i in range(count, round_up(count, step)):
        values[i] = values[0]
    for i in range(ceil_div(count, step)):
        lowest = minimum(lowest, load(values + i * step))
        highest = maximum(highest, load(values + i * step))
    cdef double middle, low = least(lowest), high = greatest(highest)
    for i in range(count, round_up(count, step)):
        values[i] = INFINITY
    for _ in range(HALVINGS):
        middle = (low + high) / 2
        below = zero
        for i in range(ceil_div(count, step)):
            below = below + if_less(load(values + i * step), splat(middle), one, zero)
        if total(below) < k:
            low = middle
        elif total(below) <= k + k // 32:
            return middle
        else:
            high = middle
    return high


cdef void prune(Sieve* sieve, Py_ssize_t place, floating* reaches) noexcept nogil:
    """Shorten the query's reach to what its list allows, and drop the rows beyond it."""
    cdef Found* listed = list_of(sieve, place)
    cdef double* upper = sieve.bounds
    cdef double* lower = upper + sieve.capacity
    cdef Py_ssize_t i, kept = 0, count = sieve.lengths[place], step = lanes(upper)
    cdef Vec[double] distances, radii
    cdef double reach
    if count < sieve.k:
        return
    for i in range(count):
        upper[i] = listed[i].first
        lower[i] = (<const floating*>sieve.coded.radii)[listed[i].second]
    for i in range(ceil_div(count, step)):
        distances = square_root(maximum(load(upper + i * step), splat(<double>0)))
        radii = load(lower + i * step)
        store(upper + i * step, distances + radii)
        store(lower + i * step, distances - radii)
    reach = min(<double>reaches[place], above_least(upper, count, sieve.k) + 2 * query_radius(sieve, place, reaches))
    for i in range(count):
        listed[kept] = listed[i]
        kept += lower[i] <= reach
    reaches[place] = reach
    sieve.lengths[place] = kept


cdef Py_ssize_t keep_nearest(Found* listed, Py_ssize_t count, Py_ssize_t k, double* squares) noexcept nogil:
    """Keep little more than the k nearest of a measured list, to spare the sort. Returns how many."""
    cdef Py_ssize_t i, kept = 0
    if count <= k:
        return count
    for i in range(count):
        squares[i] = listed[i].first
    cdef double limit = above_least(squares, count, k)
    for i in range(count):
        listed[kept] = listed[i]
        kept += squares[i] <= limit
    return kept


cdef void measure(Sieve* sieve, Py_ssize_t place, floating* reaches) noexcept nogil:
    """Empty the query's list into its heap, by the true distances. Of rows that tie, the first are kept."""
    cdef Py_ssize_t i, row, upcoming, kept = 0, count = sieve.lengths[place], k = sieve.k, d = sieve.X.d
    cdef const floating* X = <const floating*>sieve.X.values
    cdef const floating* query = <const floating*>sieve.queries.values + chosen(sieve.panel, place) * d
    cdef Found* listed = list_of(sieve, place)
    cdef Found* heap = sieve.heaps + place * k
    cdef Py_ssize_t lead = 1 + LOOKAHEAD // (d * sizeof(floating))
    cdef double distance
    for i in range(count):
        row = listed[i].second
        upcoming = listed[min(i + lead, count - 1)].second
        distance = dense_distance(X + row * d, query, d, X + upcoming * d)
        listed[kept].first, listed[kept].second = distance, row
        kept += distance < heap.first
    kept = keep_nearest(listed, kept, k, sieve.bounds)
    for i in range(k):
        listed[kept] = heap[i]
        kept += heap[i].second >= 0
    sort(listed, listed + kept)
    for i in range(min(k, kept)):  # in falling order, which is a heap's
        heap[k - 1 - i] = listed[i]
    reaches[place] = min(<double>reaches[place], sqrt(heap.first) + query_radius(sieve, place, reaches))
    sieve.lengths[place] = 0
    sieve.measured += count


cdef inline void admit(Sieve* sieve, Py_ssize_t place, double square, Py_ssize_t row, floating* reaches) noexcept nogil:
    cdef Found* entry = list_of(sieve, place) + sieve.lengths[place]
    entry.first, entry.second = square, row
    sieve.lengths[place] += 1
    if sieve.lengths[place] == sieve.capacity:
        prune(sieve, place, reaches)
        if 4 * sieve.lengths[place] > 3 * sieve.capacity:  # the bounds cannot tell these rows apart
            measure(sieve, place, reaches)


cdef void sift_block(Sieve* sieve, Py_ssize_t top, Py_ssize_t count, Py_ssize_t first,
                     floating* reaches) noexcept nogil:
    """`count` rows from `top` on, against the strip of queries that starts at place `first`."""
    cdef floating products[BLOCK * TILE_VECTORS * MOST_LANES]
    cdef unsigned hits[BLOCK * TILE_VECTORS + 1]  # a position among the products, then a bit for each lane
    cdef Py_ssize_t i, v, hit, at, lane, found = 0, step = lanes(reaches), wide = strip_width(reaches)
    cdef Py_ssize_t width = min(wide, sieve.panel.count - first)
    cdef const Strip* strip = sieve.strips + first // wide
    cdef const floating* query_norms = <const floating*>strip.rows.norms
    cdef const floating* norms = <const floating*>sieve.coded.norms + top
    cdef const floating* radii = <const floating*>sieve.coded.radii + top
    cdef Vec[floating] own_norms, own_reaches, squares, limit
    cdef unsigned passed, live
    coded_products(&sieve.coded, top, count, strip, &products[0])
    for v in range(ceil_div(width, step)):  # without branches, since hits come at random
        own_norms = load(query_norms + v * step)
        own_reaches = load(reaches + first + v * step)
        live = (1 << min(step, width - v * step)) - 1
        for i in range(count):
            at = i * wide + v * step
            squares = own_norms + splat(<floating>norms[i]) - splat(<floating>2) * load(&products[at])
            limit = own_reaches + splat(<floating>radii[i])
            passed = live & ~less_bits(limit * limit, squares)
            hits[found] = at << 16 | passed
            found += passed != 0
    for hit in range(found):
        passed = hits[hit] & 0xffff
        while passed:
            at = (hits[hit] >> 16) + lowest_bit(passed)
            passed &= passed - 1
            i = <size_t>at // wide
            lane = <size_t>at % wide
            admit(sieve, first + lane, query_norms[lane] + norms[i] - 2 * products[at], top + i, reaches)


cdef Py_ssize_t sift(Sieve* sieve, RowSubset panel, const floating* origin, Found* heaps,
                     InterruptCheck interrupt) noexcept nogil:
    """Fill the queries' heaps from the first rows of X, and return how many: all, unless the bounds are too loose."""
    cdef floating* reaches = <floating*>sieve.reaches
    cdef Py_ssize_t place, strip, _, top = 0, n = sieve.X.n, wide = strip_width(origin)
    cdef Py_ssize_t strips = ceil_div(panel.count, wide)
    cdef Py_ssize_t pace = ceil_div(BLOCK * sieve.coded.width, strips * CACHE_LINE)  # lines to fetch for each strip
    cdef const char* wanted
    sieve.panel = panel
    sieve.heaps = heaps
    sieve.measured = 0
    for strip in range(strips):
        set_strip(sieve.strips + strip, sieve.queries, within(panel, strip * wide, wide), origin)
    for place in range(panel.count):
        reaches[place] = INFINITY
        sieve.lengths[place] = 0
    while top < n and sieve.measured * MEASURED_SHARE <= panel.count * n:
        if top % (256 * BLOCK) == 0 and interrupt.stopped():
            return n
        wanted = <const char*>sieve.coded.codes + (top + 2 * BLOCK) * sieve.coded.width
        for strip in range(strips):
            for _ in range(pace):
                prefetch(wanted)
                wanted += CACHE_LINE
            sift_block(sieve, top, min(<Py_ssize_t>BLOCK, n - top), strip * wide, reaches)
        top += BLOCK
    for place in range(panel.count):
        prune(sieve, place, reaches)
        measure(sieve, place, reaches)
    return min(top, n)
