"""Each query's nearest rows, or those with which it has the largest products.

Queries lie across the lanes, rows stream past them, and each query keeps a heap. A large search of every row for the
nearest goes by shortlists instead, for as long as rounded distances rule out nearly all rows.
"""

import numpy as np

from cython cimport floating
from cython.parallel cimport prange, threadid
from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset
from libcpp.algorithm cimport is_sorted, sort

from fastml._compiled.enums cimport Formula
from fastml._compiled.gram cimport (
    BLOCK_ROWS,
    SPAN,
    Gram,
    Kernel,
    direct_distance,
    entry_cycles,
    find_products,
    make_grams,
    set_block,
    set_panel,
    trusted_share,
)
from fastml._compiled.heaps cimport Found, replace_farthest
from fastml._compiled.rows cimport (
    RowSubset,
    Rows,
    chosen,
    dense_distance,
    find_origin,
    or_null,
    view_any_rows,
    within,
)
from fastml._compiled.runtime cimport Arena, InterruptCheck, team_size
from fastml._compiled.shortlists cimport Sieve, make_sieves, sift, worth_sifting
from fastml._compiled.simd cimport (
    Vec,
    ceil_div,
    dot,
    lanes,
    less_bits,
    load,
    lowest_bit,
    padded,
    round_up,
    splat,
)

cdef enum:
    PANEL = 256  # queries that meet a block of rows together
    FEW = 2  # so many queries are measured directly, since they would leave most lanes empty
    CHUNKS = 8  # of queries, at least, for the threads to share


cdef struct Search:
    Rows queries, rows
    const Py_ssize_t* cell_starts
    const Py_ssize_t* probes  # (queries, probe_count)
    Py_ssize_t cells, probe_count, k, chunk
    double* distances
    Py_ssize_t* indices


cdef inline floating threshold_for(const Gram* gram, Py_ssize_t lane, double limit, floating keep) noexcept nogil:
    """A row x can be within `limit` of this query only if x.q - keep |x|^2 / 2 is not below this.

    `keep` is a little under 1, to allow for rounding in the product.
    """
    return (keep * (<const floating*>gram.panel_norms)[lane] - limit) / 2


cdef inline Py_ssize_t list_hits(const Gram* gram, Py_ssize_t width, const floating* handicaps,
                                 const floating* thresholds, unsigned* hits) noexcept nogil:
    """List the products that, less their rows' handicaps, reach their queries' thresholds, and return the count.

    A hit is a vector's place among the products, then a bit for each lane. A query's hits come in the order of rows.
    """
    cdef const floating* products = <const floating*>gram.products
    cdef Py_ssize_t i, v, place, count = 0, step = lanes(thresholds)
    cdef unsigned passed, live
    cdef Vec[floating] threshold
    for v in range(ceil_div(width, step)):  # without branches, since hits come at random
        threshold = load(thresholds + v * step)
        live = (1 << min(step, width - v * step)) - 1
        for i in range(gram.block.count):
            place = i * SPAN + v * step
            passed = live & ~less_bits(load(products + place) - splat(<floating>handicaps[i]), threshold)
            hits[count] = place << 16 | passed
            count += passed != 0
    return count


cdef inline void filter_span(const Gram* gram, Py_ssize_t first, Py_ssize_t width, Py_ssize_t k, Found* heaps,
                             floating* thresholds, floating keep) noexcept nogil:
    """Admit the rows whose products pass their queries' thresholds. Query q's heap is at heaps + q k."""
    cdef unsigned hits[BLOCK_ROWS * SPAN]
    cdef const floating* products = <const floating*>gram.products
    cdef const floating* norms = <const floating*>gram.block_norms
    cdef Py_ssize_t i, hit, place, lane
    cdef unsigned passed
    cdef floating halves[BLOCK_ROWS]
    cdef floating both, distance
    cdef double farthest
    cdef Found* heap
    for i in range(gram.block.count):
        halves[i] = keep * norms[i] / 2
    for hit in range(list_hits(gram, width, &halves[0], thresholds + first, hits)):
        passed = hits[hit] & 0xffff
        while passed:
            place = (hits[hit] >> 16) + lowest_bit(passed)
            passed &= passed - 1
            i = <size_t>place // SPAN
            lane = first + <size_t>place % SPAN
            both = norms[i] + (<const floating*>gram.panel_norms)[lane]
            heap = heaps + chosen(gram.panel, lane) * k
            distance = both - 2 * products[place]
            if not distance > both * trusted_share(thresholds):
                distance = direct_distance(gram, gram.block.first + i, chosen(gram.panel, lane), thresholds)
            if distance < heap.first:
                farthest = replace_farthest(heap, k, distance, gram.block.first + i)
                thresholds[lane] = threshold_for(gram, lane, farthest, keep)


cdef void scan(const Search* search, Gram* gram, RowSubset queries, RowSubset rows, Found* heaps, floating* values,
               InterruptCheck interrupt) noexcept nogil:
    """These queries, which fit a panel, against these consecutive rows."""
    cdef floating thresholds[PANEL]
    cdef floating keep = 1 - (FLT_EPSILON if floating is float else DBL_EPSILON) * (8 + sqrt(search.rows.row_length))
    cdef Py_ssize_t i, row, span, width, k = search.k, d = search.rows.d
    cdef const floating* X = <const floating*>search.rows.values
    cdef const floating* query
    cdef Found* heap
    cdef double distance
    if rows.count == 0:
        return
    # With one cell, all the queries of a call go the same way, so that a near-tie does not depend on a query's place.
    if (queries.count if search.cells > 1 else search.queries.n) <= FEW and search.rows.columns == NULL:
        for i in range(queries.count):
            query = <const floating*>search.queries.values + chosen(queries, i) * d
            heap = heaps + chosen(queries, i) * k
            for row in range(rows.first, rows.first + rows.count):
                distance = dense_distance(X + row * d, query, d, X + (row + 4) * d)
                if distance < heap.first:
                    replace_farthest(heap, k, distance, row)
        return
    set_panel(gram, queries, values)
    for i in range(padded(values, queries.count)):
        thresholds[i] = threshold_for(gram, i, heaps[chosen(queries, i) * k].first, keep) if i < queries.count else 0
    for i in range(ceil_div(rows.count, BLOCK_ROWS)):
        if i % 16 == 15 and interrupt.stopped():
            return
        set_block(gram, within(rows, i * BLOCK_ROWS, BLOCK_ROWS), values)
        for span in range(ceil_div(queries.count, SPAN)):
            width = min(<Py_ssize_t>SPAN, queries.count - span * SPAN)
            find_products(gram, 0, gram.block.count, span * SPAN, width, <floating*>gram.products)
            filter_span(gram, span * SPAN, width, k, heaps, &thresholds[0], keep)


cdef void list_visitors(const Search* search, Py_ssize_t top, Py_ssize_t count, Py_ssize_t* ends,
                        Py_ssize_t* visitors) noexcept nogil:
    """The queries that probe each cell: those of cell c end at visitors[ends[c]]."""
    cdef const Py_ssize_t* probes = search.probes + top * search.probe_count
    cdef Py_ssize_t i
    memset(ends, 0, (search.cells + 1) * sizeof(Py_ssize_t))
    for i in range(count * search.probe_count):
        ends[probes[i] + 1] += 1
    for i in range(search.cells):
        ends[i + 1] += ends[i]
    for i in range(count * search.probe_count):
        visitors[ends[probes[i]]] = top + i // search.probe_count
        ends[probes[i]] += 1


cdef void search_chunk(const Search* search, Py_ssize_t top, Gram* gram, Sieve* sieve, Found* found, Py_ssize_t* ends,
                       floating* values, InterruptCheck interrupt) noexcept nogil:
    cdef Py_ssize_t i, cell, first = 0, sifted = 0, k = search.k, count = min(search.chunk, search.queries.n - top)
    cdef Py_ssize_t* visitors = ends + search.cells + 1
    cdef RowSubset rows
    for i in range(count * k):
        found[i].first, found[i].second = INFINITY, -1
    if sieve != NULL:
        sifted = sift(sieve, RowSubset(NULL, top, count), <const floating*>gram.origin, found, interrupt)
    list_visitors(search, top, count, ends, visitors)
    for cell in range(search.cells):
        rows = RowSubset(NULL, search.cell_starts[cell], search.cell_starts[cell + 1] - search.cell_starts[cell])
        rows = within(rows, sifted, rows.count)
        while first < ends[cell] and not interrupt.stopped():
            i = min(gram.capacity, ends[cell] - first)
            scan(search, gram, RowSubset(visitors, first, i), rows, found - top * k, values, interrupt)
            first += i
    for i in range(count * k):
        if found[i].second >= 0 and sifted < search.rows.n:
            found[i].first = direct_distance(gram, found[i].second, top + i // k, values)
    for i in range(count):
        sort(found + i * k, found + (i + 1) * k)
    for i in range(count * k):
        search.distances[top * k + i] = found[i].first
        search.indices[top * k + i] = found[i].second


cdef int run(Search* search, const floating* like, Arena arena) except -1:
    cdef Kernel kernel = Kernel(Formula.SQUARED_DISTANCE, 0, 0, 0)
    cdef floating* origin = <floating*>arena.take(padded(like, search.rows.d), sizeof(floating))
    find_origin(&search.rows, RowSubset(NULL, 0, search.rows.n), origin)
    cdef Py_ssize_t chunk, n = search.queries.n, spread = ceil_div(search.cells, search.probe_count)
    # A chunk should bring a panel's worth of queries to each cell, while its heaps stay small beside the result.
    search.chunk = min(round_up(ceil_div(n, CHUNKS if spread == 1 else CHUNKS // 2), 16), PANEL * min(spread, 64), n)
    cdef double cycles = entry_cycles(kernel, &search.rows, like) * n * search.rows.n / spread
    cdef int threads = team_size(cycles, ceil_div(n, search.chunk))
    cdef Gram* grams = make_grams(threads, kernel, &search.rows, &search.queries, origin,
                                  min(<Py_ssize_t>PANEL, search.chunk), arena)
    cdef Py_ssize_t kept = search.chunk * search.k, listed = search.cells + 1 + search.chunk * search.probe_count
    cdef Found* found = <Found*>arena.take(threads * kept, sizeof(Found))
    cdef Py_ssize_t* lists = <Py_ssize_t*>arena.take(threads * listed, sizeof(Py_ssize_t))
    cdef Sieve* sieves = NULL
    cdef bint everywhere = search.cells == search.probe_count == 1 and (
        search.cell_starts[1] - search.cell_starts[0] == search.rows.n)
    if everywhere and worth_sifting(&search.rows, &search.queries, search.k):
        sieves = make_sieves(threads, &search.rows, &search.queries, origin, search.chunk, search.k, arena)
    cdef InterruptCheck interrupt = InterruptCheck()
    for chunk in prange(ceil_div(n, search.chunk), nogil=True, num_threads=threads, schedule="dynamic"):
        search_chunk(search, chunk * search.chunk, grams + threadid(), sieves + threadid() if sieves else NULL,
                     found + threadid() * kept, lists + threadid() * listed, <floating*>grams[threadid()].values,
                     interrupt)
    return interrupt.check()


def nearest_rows(queries, X, Py_ssize_t count, const Py_ssize_t[::1] cell_starts, const Py_ssize_t[:, ::1] probes):
    """The squared distances to, and the numbers of, each query's `count` nearest rows of X, nearest first.

    Cell c is rows cell_starts[c] to cell_starts[c + 1], and query i looks only in the cells probes[i]. If those hold
    too few rows, the rest are -1 at an infinite distance.
    """
    cdef Arena arena = Arena()
    cdef Search search
    view_any_rows(&search.queries, queries, arena.blocks)
    view_any_rows(&search.rows, X, arena.blocks)
    if (search.queries.d != search.rows.d or search.queries.single != search.rows.single
            or (search.queries.columns == NULL) != (search.rows.columns == NULL)):
        raise ValueError("the queries and X must have the same width, dtype and storage")
    search.cell_starts = &cell_starts[0]
    search.probes = &probes[0, 0]
    search.k = count
    search.cells = len(cell_starts) - 1
    search.probe_count = probes.shape[1]
    cdef Py_ssize_t i
    cdef bint valid = count > 0 and len(probes) == search.queries.n and search.probe_count > 0
    for i in range(search.cells):
        valid = valid and 0 <= cell_starts[i] <= cell_starts[i + 1] <= search.rows.n
    for i in range(len(probes) * search.probe_count):
        valid = valid and 0 <= search.probes[i] < search.cells
    if not valid:
        raise ValueError("each query must probe cells of X's rows, for a positive count")
    cdef double[:, ::1] distances = np.empty((search.queries.n, count))
    cdef Py_ssize_t[:, ::1] indices = np.empty((search.queries.n, count), np.intp)
    search.distances, search.indices = &distances[0, 0], &indices[0, 0]
    if search.rows.single:
        run(&search, <const float*>NULL, arena)
    else:
        run(&search, <const double*>NULL, arena)
    return distances.base, indices.base


cdef struct Ranking:
    Rows queries, rows
    const void* offsets  # or NULL
    const Py_ssize_t* spans  # (queries, 2): where each query's barred rows start and stop in `barred`
    const int32_t* barred
    Py_ssize_t k, chunk
    double* scores
    Py_ssize_t* indices


cdef struct Contest:
    # One query's best rows so far, with minus the score as the distance.
    Found* heap
    const int32_t* barred  # in order, from the last row that was entered, and ended by one beyond all rows


cdef inline double enter(Contest* contest, Py_ssize_t k, double score, Py_ssize_t row) noexcept nogil:
    """Rows must come in order. Returns the score that the next must beat."""
    if -score < contest.heap.first:
        while contest.barred[0] < row:
            contest.barred += 1
        if contest.barred[0] != row:
            replace_farthest(contest.heap, k, -score, row)
    return -contest.heap.first


cdef void rank_panel(const Ranking* ranking, Gram* gram, RowSubset queries, Contest* contests, floating* products,
                     InterruptCheck interrupt) noexcept nogil:
    cdef unsigned hits[BLOCK_ROWS * SPAN]
    cdef floating thresholds[PANEL]
    cdef floating handicaps[BLOCK_ROWS]
    cdef const floating* offsets = <const floating*>ranking.offsets
    cdef Py_ssize_t i, block, span, first, width, hit, place, lane, k = ranking.k, d = ranking.rows.d
    cdef unsigned passed
    if ranking.queries.n <= FEW:
        for lane in range(queries.count):
            for i in range(ranking.rows.n):
                enter(contests + lane, k, (offsets[i] if offsets else 0) + dot(
                    <const floating*>ranking.rows.values + i * d,
                    <const floating*>ranking.queries.values + chosen(queries, lane) * d, d), i)
        return
    set_panel(gram, queries, products)
    for i in range(PANEL):
        thresholds[i] = -INFINITY
    for block in range(ceil_div(ranking.rows.n, BLOCK_ROWS)):
        if block % 16 == 15 and interrupt.stopped():
            return
        set_block(gram, within(RowSubset(NULL, 0, ranking.rows.n), block * BLOCK_ROWS, BLOCK_ROWS), products)
        for i in range(gram.block.count):
            handicaps[i] = -offsets[gram.block.first + i] if offsets else 0
        for span in range(ceil_div(queries.count, SPAN)):
            first = span * SPAN
            width = min(<Py_ssize_t>SPAN, queries.count - first)
            find_products(gram, 0, gram.block.count, first, width, products)
            for hit in range(list_hits(gram, width, &handicaps[0], &thresholds[first], hits)):
                passed = hits[hit] & 0xffff
                while passed:
                    place = (hits[hit] >> 16) + lowest_bit(passed)
                    passed &= passed - 1
                    i = <size_t>place // SPAN
                    lane = first + <size_t>place % SPAN
                    thresholds[lane] = enter(contests + lane, k, products[place] - handicaps[i], gram.block.first + i)


cdef void rank_chunk(const Ranking* ranking, Py_ssize_t top, Gram* gram, Found* found, int32_t* barred,
                     floating* products, InterruptCheck interrupt) noexcept nogil:
    cdef Contest contests[PANEL]
    cdef Py_ssize_t i, length, k = ranking.k, count = min(ranking.chunk, ranking.queries.n - top)
    cdef const Py_ssize_t* spans = ranking.spans + 2 * top
    for i in range(count * k):
        found[i].first, found[i].second = INFINITY, -1
    for i in range(count):
        length = spans[2 * i + 1] - spans[2 * i]
        if length:
            memcpy(barred, ranking.barred + spans[2 * i], length * sizeof(int32_t))
        if not is_sorted(barred, barred + length):
            sort(barred, barred + length)
        barred[length] = ranking.rows.n
        contests[i] = Contest(found + i * k, barred)
        barred += length + 1
    rank_panel(ranking, gram, RowSubset(NULL, top, count), contests, products, interrupt)
    for i in range(count):
        sort(found + i * k, found + (i + 1) * k)
    for i in range(count * k):
        ranking.scores[top * k + i] = -found[i].first
        ranking.indices[top * k + i] = found[i].second


def largest_products(const floating[:, ::1] queries, const floating[:, ::1] X, const floating[::1] offsets,
                     Py_ssize_t count, const Py_ssize_t[:, ::1] spans, const int32_t[::1] barred):
    """The scores, and the numbers, of each query's `count` best rows of X, best first and the earlier in a tie.

    A row's score is its product with the query, plus its offset if there are any. Query i may not have the rows
    barred[spans[i, 0] : spans[i, 1]]. If too few are left, the rest are -1 with a score of minus infinity.
    """
    cdef Py_ssize_t i, chunk, n = len(queries)
    if not (n and 0 < len(X) < 2**31 and queries.shape[1] == X.shape[1] > 0 and count > 0
            and (offsets is None or len(offsets) == len(X)) and len(spans) == n and spans.shape[1] == 2):
        raise ValueError("the queries, the offsets and the spans must match X and each other, for a positive count")
    cdef Arena arena = Arena()
    cdef Ranking ranking
    view_any_rows(&ranking.queries, np.asarray(queries), arena.blocks)
    view_any_rows(&ranking.rows, np.asarray(X), arena.blocks)
    ranking.offsets = or_null(offsets)
    ranking.spans = &spans[0, 0]
    ranking.barred = NULL
    if len(barred):
        ranking.barred = &barred[0]
    ranking.k = count
    ranking.chunk = min(round_up(ceil_div(n, CHUNKS), 16), <Py_ssize_t>PANEL, n)
    cdef Kernel kernel = Kernel(Formula.LINEAR, 0, 0, 0)
    cdef floating* origin = <floating*>arena.zeros(padded(&X[0, 0], X.shape[1]), sizeof(floating))
    cdef int threads = team_size(entry_cycles(kernel, &ranking.rows, origin) * n * len(X), ceil_div(n, ranking.chunk))
    cdef Gram* grams = make_grams(threads, kernel, &ranking.rows, &ranking.queries, origin, ranking.chunk, arena)
    ranking.chunk = min(ranking.chunk, grams.capacity)
    cdef Py_ssize_t listed = 0, most_listed = 0, kept = ranking.chunk * count
    for i in range(n):
        if not 0 <= spans[i, 0] <= spans[i, 1] <= barred.shape[0]:
            raise ValueError("each span must lie within the barred rows")
        listed = (listed if i % ranking.chunk else 0) + spans[i, 1] - spans[i, 0] + 1
        most_listed = max(most_listed, listed)
    cdef double[:, ::1] scores = np.empty((n, count))
    cdef Py_ssize_t[:, ::1] indices = np.empty((n, count), np.intp)
    ranking.scores, ranking.indices = &scores[0, 0], &indices[0, 0]
    cdef Found* found = <Found*>arena.take(threads * kept, sizeof(Found))
    cdef int32_t* lists = <int32_t*>arena.take(threads * most_listed, sizeof(int32_t))
    cdef InterruptCheck interrupt = InterruptCheck()
    for chunk in prange(ceil_div(n, ranking.chunk), nogil=True, num_threads=threads, schedule="dynamic"):
        if not interrupt.stopped():
            rank_chunk(&ranking, chunk * ranking.chunk, grams + threadid(), found + threadid() * kept,
                       lists + threadid() * most_listed, <floating*>grams[threadid()].products, interrupt)
    interrupt.check()
    return scores.base, indices.base


def vote(const Py_ssize_t[:, :] found, const double[:, :] values, bint inverse, const Py_ssize_t[::1] codes,
         Py_ssize_t classes):
    """Each class's share of each query's vote: row found[i, j] votes for codes[found[i, j]].

    A vote weighs values[i, j], or 1 without them. With `inverse` they are distances, nearest first, and a vote weighs
    their inverse; but rows at a distance of zero take all of it.
    """
    cdef double[:, ::1] shares = np.zeros((found.shape[0], classes))
    cdef Py_ssize_t i, j, row
    cdef double weight = 1, whole
    cdef bint valid = True, weighted = values is not None
    if weighted and (values.shape[0] != found.shape[0] or values.shape[1] != found.shape[1]):
        raise ValueError("there must be a value for each neighbour")
    with nogil:
        for i in range(found.shape[0]):
            whole = 0
            for j in range(found.shape[1]):
                row = found[i, j]
                if not (0 <= row < codes.shape[0] and 0 <= codes[row] < classes):
                    valid = False
                    break
                if weighted:
                    weight = values[i, j]
                    if inverse:
                        weight = values[i, 0] / weight if weight > 0 else 1
                shares[i, codes[row]] += weight
                whole += weight
            for j in range(classes):
                shares[i, j] /= whole
    if not valid:
        raise ValueError("each neighbour must be a row that has a class")
    return shares.base
