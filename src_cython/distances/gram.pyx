"""Blocks of a kernel matrix: the products of a block of rows with a packed panel, and the formula on top.

A caller sets a panel of rows of Y, then for each block of rows of X evaluates a span of the panel's columns at a
time. An entry's bits depend only on its two rows, not on where they sit, and k(x, y) equals k(y, x).
"""

from cython cimport floating
from libc.math cimport INFINITY, pow
from libc.stdint cimport int32_t
from libc.string cimport memset

from fastml._compiled.enums cimport Formula
from fastml._compiled.rows cimport RowSubset, Rows, chosen, dense_distance, sparse_product, stage_rows, within
from fastml._compiled.runtime cimport Arena
from fastml._compiled.simd cimport (
    LOG2_E,
    Vec,
    ceil_div,
    dot,
    hyperbolic_tangent,
    lanes,
    less_bits,
    load,
    lowest_bit,
    maximum,
    padded,
    stride_of,
    positive_root,
    power_of_two,
    prefetch,
    round_up,
    splat,
    square_root,
    store,
    store_first,
)
from fastml._compiled.tile cimport Ahead, ahead_of, by_rows, copy_transposed, multiply, strip_width


cdef enum:
    PANEL_BYTES = 1 << 20  # a packed panel should stay in the second-level cache
    SHALLOW = 32  # columns up to which a span of the panel stays in the first-level cache
    FEW_ROWS = 12  # multiplied at a time when the columns are that few
    LONGEST_PRODUCT = 1 << 14  # columns beyond which float32 products leave a distance fewer than five digits


cdef Kernel read_kernel(object kernel) except *:
    formula, gamma, coef0, degree = kernel
    return Kernel(<Formula><int>formula, gamma, coef0, degree)


cdef double entry_cycles(Kernel kernel, const Rows* X, const floating* like) noexcept nogil:
    """Roughly what one kernel value costs."""
    if kernel.formula == Formula.PRECOMPUTED:
        return 4
    return (X.row_length * (0.5 if X.columns == NULL else 1.0) + 8) / lanes(like)


cdef Gram* make_grams(int count, Kernel kernel, const Rows* X, const Rows* Y, const floating* origin,
                      Py_ssize_t wanted, Arena arena) except NULL:
    """Workspaces for `count` threads, with panels of `wanted` rows if so many fit the cache."""
    cdef Py_ssize_t i, size = sizeof(floating), depth = X.d, longest = 0, stride = 0
    cdef Py_ssize_t capacity = padded(origin, max(wanted, 1))
    cdef bint sparse = X.columns != NULL
    if kernel.formula == Formula.PRECOMPUTED:
        depth = 0
    elif sparse:
        capacity = min(capacity, <Py_ssize_t>SPAN)
        for i in range(Y.n):
            longest = max(longest, Y.starts[i + 1] - Y.starts[i])
        depth = 1 + min(X.d, capacity * longest, Y.starts[Y.n])
    else:
        capacity = min(capacity, round_up(ceil_div(PANEL_BYTES, depth * size), SPAN))
        stride = stride_of(origin, X.d)

    # One allocation, since for a single row each costs as much as the arithmetic.
    cdef Py_ssize_t staged_rows = min(<Py_ssize_t>BLOCK_ROWS, max(X.n, lanes(origin)))
    cdef Py_ssize_t length = round_up(staged_rows * stride + BLOCK_ROWS * (1 + 2 * SPAN) + capacity * (1 + depth), 16)
    cdef Py_ssize_t header = round_up(count * (sizeof(Gram) + BLOCK_ROWS * sizeof(Ahead)), 64)
    cdef Gram* grams = <Gram*>arena.take(header + count * length * size, 1)
    cdef floating* free
    cdef Gram* gram
    for i in range(count):
        gram = grams + i
        free = <floating*>(<char*>grams + header) + i * length
        gram.kernel = kernel
        gram.X = X
        gram.Y = Y
        gram.origin = origin
        gram.capacity = capacity
        gram.stride = stride
        gram.panel = RowSubset(NULL, 0, 0)
        gram.slack = (1 / kernel.gamma if kernel.gamma > 0 else INFINITY) if kernel.formula == Formula.RBF else 0
        gram.upcoming = <Ahead*>(grams + count) + i * BLOCK_ROWS
        gram.upcoming[0] = Ahead(NULL, NULL, NULL)
        gram.values = free
        gram.products = free + BLOCK_ROWS * SPAN
        gram.block_norms = free + 2 * BLOCK_ROWS * SPAN
        gram.panel_norms = <floating*>gram.block_norms + BLOCK_ROWS
        gram.staged = <floating*>gram.panel_norms + capacity
        gram.packed = <floating*>gram.staged + staged_rows * stride
        gram.slots = <int32_t*>arena.zeros(X.d, sizeof(int32_t)) if sparse else NULL
    return grams


cdef void pack_dense(Gram* gram, floating* packed) noexcept nogil:
    cdef Py_ssize_t group, first, column, step = lanes(packed), wide = strip_width(packed), d = gram.Y.d
    cdef Py_ssize_t width = padded(packed, gram.panel.count)
    cdef RowSubset rows
    for group in range(width // step):
        first = group * step
        column = first % wide
        rows = within(gram.panel, first, step)
        stage_rows(gram.Y, rows, <const floating*>gram.origin, <floating*>gram.staged, gram.stride,
                   <floating*>gram.panel_norms + first)
        copy_transposed(<const floating*>gram.staged, gram.stride, rows.count, d,
                        packed + (first - column) * d + column, min(wide, width - (first - column)))


cdef void pack_sparse(Gram* gram, floating* packed) noexcept nogil:
    cdef const Rows* Y = gram.Y
    cdef Py_ssize_t i, entry, row, used = 1, width = padded(packed, gram.panel.count)
    cdef int32_t* slot
    stage_rows(Y, gram.panel, packed, packed, 0, <floating*>gram.panel_norms)
    memset(packed, 0, width * sizeof(floating))
    for i in range(gram.panel.count):
        row = chosen(gram.panel, i)
        for entry in range(Y.starts[row], Y.starts[row + 1]):
            slot = gram.slots + Y.columns[entry]
            if slot[0] == 0:
                slot[0] = used
                memset(packed + used * width, 0, width * sizeof(floating))
                used += 1
            packed[slot[0] * width + i] = (<const floating*>Y.values)[entry]


cdef void set_panel(Gram* gram, RowSubset panel, const floating* like) noexcept nogil:
    """Pack up to `capacity` rows of Y."""
    cdef floating* norms = <floating*>gram.panel_norms
    cdef Py_ssize_t i
    gram.panel = panel
    if gram.kernel.formula == Formula.PRECOMPUTED:
        return
    if gram.slots == NULL:
        pack_dense(gram, <floating*>gram.packed)
    else:
        memset(gram.slots, 0, gram.Y.d * sizeof(int32_t))
        pack_sparse(gram, <floating*>gram.packed)
    gram.largest_norm = 0
    for i in range(panel.count):
        gram.largest_norm = max(gram.largest_norm, norms[i])
    for i in range(panel.count, padded(like, panel.count)):
        norms[i] = 0


cdef void set_block(Gram* gram, RowSubset block, const floating* like) noexcept nogil:
    """Stage up to BLOCK_ROWS rows of X. This comes after `set_panel`, which uses the same scratch."""
    gram.block = block
    if gram.kernel.formula != Formula.PRECOMPUTED:
        stage_rows(gram.X, block, <const floating*>gram.origin, <floating*>gram.staged, gram.stride,
                   <floating*>gram.block_norms)


cdef void expect_block(Gram* gram, RowSubset block, const floating* like) noexcept nogil:
    """Have long rows that will be staged next fetched during the present block's products."""
    cdef Py_ssize_t i, d = gram.X.d
    if gram.slots != NULL or gram.kernel.formula == Formula.PRECOMPUTED or d <= SHALLOW:
        return
    for i in range(block.count):
        gram.upcoming[i] = ahead_of(<const floating*>gram.X.values + chosen(block, i) * d, d,
                                    gram.upcoming + i + 1 if i + 1 < block.count else NULL)


cdef double direct_distance(const Gram* gram, Py_ssize_t x, Py_ssize_t y, const floating* like) noexcept nogil:
    """|X[x] - Y[y]|^2 from the rows as they were given."""
    cdef const Rows* X = gram.X
    cdef const Rows* Y = gram.Y
    cdef const floating* left = <const floating*>X.values
    cdef const floating* right = <const floating*>Y.values
    if X.columns == NULL:
        return dense_distance(left + x * X.d, right + y * X.d, X.d, left + x * X.d)
    cdef Py_ssize_t a = X.starts[x], b = Y.starts[y], a_column, b_column
    cdef double gap, result = 0
    while a < X.starts[x + 1] or b < Y.starts[y + 1]:
        a_column = X.columns[a] if a < X.starts[x + 1] else X.d
        b_column = Y.columns[b] if b < Y.starts[y + 1] else X.d
        gap = (left[a] if a_column <= b_column else 0) - (right[b] if b_column <= a_column else 0)
        result += gap * gap
        a += a_column <= b_column
        b += b_column <= a_column
    return result


cdef void settle_distances(const Gram* gram, Py_ssize_t i, Py_ssize_t first, Py_ssize_t width,
                           floating* row, floating share, floating slack) noexcept nogil:
    """Turn one row of products into squared distances, by direct differences where the expansion cancels."""
    cdef const floating* norms = <const floating*>gram.panel_norms + first
    cdef Vec[floating] own = splat(<floating>(<const floating*>gram.block_norms)[i]), both, distance
    cdef Py_ssize_t j, column, step = lanes(row)
    cdef unsigned doubtful, every_lane = (1 << step) - 1
    for j in range(ceil_div(width, step)):
        both = own + load(norms + j * step)
        distance = both - splat(<floating>2) * load(row + j * step)
        store(row + j * step, maximum(splat(<floating>0), distance))
        doubtful = every_lane & ~less_bits(both * splat(share), distance + splat(slack))  # overflow is doubtful too
        while doubtful:
            column = j * step + lowest_bit(doubtful)
            doubtful &= doubtful - 1
            if column < width:
                row[column] = direct_distance(gram, chosen(gram.block, i), chosen(gram.panel, first + column), row)


cdef inline Vec[floating] from_distance(Formula formula, Vec[floating] rate, Vec[floating] distance,
                                        const floating* like) noexcept nogil:
    if formula == Formula.RBF:
        return power_of_two(rate * distance)
    return square_root(distance) if formula == Formula.DISTANCE else distance


cdef inline void put(floating* out, Py_ssize_t at, Py_ssize_t width, Vec[floating] values) noexcept nogil:
    prefetch(out + at + SPAN)  # where the next span goes
    if at + lanes(out) <= width:
        store(out + at, values)
    else:
        store_first(out + at, values, width - at)


cdef inline bint try_expansion(bint root, floating own, const floating* norms, const floating* products,
                               Py_ssize_t width, floating share, floating* out) noexcept nogil:
    """One row of distances, or of their squares, in one pass. Returns whether none of them cancelled."""
    cdef Vec[floating] both, distance
    cdef Py_ssize_t j, step = lanes(out)
    cdef unsigned every_lane = (1 << step) - 1, trusted = every_lane
    for j in range(ceil_div(width, step)):
        both = splat(own) + load(norms + j * step)
        distance = both - splat(<floating>2) * load(products + j * step)
        trusted &= less_bits(both * splat(share), distance)
        put(out, j * step, width, positive_root(distance) if root else distance)
    return trusted == every_lane


cdef inline void finish_distances(const Gram* gram, Py_ssize_t top, Py_ssize_t count, Py_ssize_t first,
                                  Py_ssize_t width, floating* products, floating* out,
                                  Py_ssize_t stride) noexcept nogil:
    """The formulas that are functions of |x|^2 + |y|^2 - 2 x.y, for `count` rows of the block."""
    cdef Formula formula = gram.kernel.formula
    cdef const floating* norms = <const floating*>gram.panel_norms + first
    cdef const floating* own = <const floating*>gram.block_norms + top
    cdef floating share = trusted_share(out)
    cdef floating trusted = gram.slack / share - gram.largest_norm  # a row with a smaller norm needs no check
    cdef Vec[floating] rate = splat(<floating>(-gram.kernel.gamma * LOG2_E)), both, distance
    cdef Py_ssize_t i, j, at, step = lanes(out)
    if floating is float and formula != Formula.RBF and gram.X.row_length > LONGEST_PRODUCT:
        share = INFINITY
    for i in range(count):
        if own[i] < trusted:
            both = splat(<floating>own[i])
            for j in range(ceil_div(width, step)):
                at = j * step
                distance = (both + load(norms + at)) - splat(<floating>2) * load(products + at)
                put(out, at, width, power_of_two(rate * maximum(splat(<floating>0), distance)))
        elif formula == Formula.RBF or not try_expansion(formula == Formula.DISTANCE, own[i], norms, products, width,
                                                         share, out):
            settle_distances(gram, top + i, first, width, products, share, <floating>gram.slack)
            for j in range(ceil_div(width, step)):
                put(out, j * step, width, from_distance(formula, rate, load(products + j * step), out))
        products += SPAN
        out += stride


cdef void finish_products(const Kernel* kernel, Py_ssize_t width, floating* products, floating* out) noexcept nogil:
    """One row of the formulas that are functions of x.y."""
    cdef Vec[floating] gamma = splat(<floating>kernel.gamma), coef0 = splat(<floating>kernel.coef0), base, value
    cdef Py_ssize_t j, lane, step = lanes(out)
    cdef bint whole = 0 <= kernel.degree < 1e9 and kernel.degree == <int>kernel.degree
    cdef int exponent
    for j in range(ceil_div(width, step)):
        value = load(products + j * step)
        base = gamma * value + coef0
        if kernel.formula == Formula.SIGMOID:
            value = hyperbolic_tangent(base)
        elif kernel.formula == Formula.POLYNOMIAL and whole:
            value = splat(<floating>1)
            exponent = <int>kernel.degree
            while exponent:
                if exponent & 1:
                    value = value * base
                base = base * base
                exponent >>= 1
        elif kernel.formula == Formula.POLYNOMIAL:
            store(products + j * step, base)
            for lane in range(j * step, (j + 1) * step):
                products[lane] = pow(products[lane], kernel.degree)
            value = load(products + j * step)
        put(out, j * step, width, value)


cdef void find_products(const Gram* gram, Py_ssize_t top, Py_ssize_t count, Py_ssize_t first, Py_ssize_t width,
                        floating* products) noexcept nogil:
    cdef const floating* packed = <const floating*>gram.packed
    cdef Py_ssize_t j, column, columns, d = gram.X.d, wide = strip_width(products)
    cdef Py_ssize_t panel_width = padded(products, gram.panel.count)
    if gram.slots != NULL:
        sparse_product(gram.X, within(gram.block, top, count), gram.slots, packed + first, panel_width, width, products,
                       SPAN)
        return
    for j in range(ceil_div(width, wide)):
        column = first + j * wide
        columns = min(wide, panel_width - column)
        multiply(count, columns, d, by_rows(<const floating*>gram.staged + top * gram.stride, gram.stride),
                 packed + column * d, columns, products + j * wide, SPAN, False, gram.upcoming)


cdef void evaluate(Gram* gram, Py_ssize_t first, Py_ssize_t width, floating* out, Py_ssize_t stride) noexcept nogil:
    """Kernel values of the block against `width` rows of the panel, at most SPAN, from `first`, a multiple of SPAN."""
    cdef floating* products = <floating*>gram.products
    cdef const floating* row
    cdef Py_ssize_t i, j, count, top = 0
    if gram.kernel.formula == Formula.PRECOMPUTED:
        for i in range(gram.block.count):
            row = <const floating*>gram.X.values + chosen(gram.block, i) * gram.X.d
            for j in range(width):
                out[i * stride + j] = row[chosen(gram.panel, first + j)]
        return

    # With few columns, alternate in small steps, so that one step's writes drain while the next one multiplies.
    cdef Py_ssize_t rows = FEW_ROWS if gram.X.d <= SHALLOW and width >= strip_width(out) else BLOCK_ROWS
    cdef bint of_distance = gram.kernel.formula in (Formula.RBF, Formula.SQUARED_DISTANCE, Formula.DISTANCE)
    while top < gram.block.count:
        count = min(rows, gram.block.count - top)
        find_products(gram, top, count, first, width, products)
        if of_distance and width == SPAN:  # a constant width unrolls
            finish_distances(gram, top, count, first, SPAN, products, out + top * stride, stride)
        elif of_distance:
            finish_distances(gram, top, count, first, width, products, out + top * stride, stride)
        else:
            for i in range(count):
                finish_products(&gram.kernel, width, products + i * SPAN, out + (top + i) * stride)
        top += count


cdef void evaluate_row(Gram* gram, Py_ssize_t x, RowSubset columns, floating* out) noexcept nogil:
    """Kernel values of one dense row against up to SPAN rows of Y, read where they lie. Packing would cost more."""
    cdef Py_ssize_t j, d = gram.X.d, step = lanes(out)
    cdef const floating* row = <const floating*>gram.X.values + x * d
    cdef const floating* other
    cdef floating* found = <floating*>gram.products
    cdef bint distances = gram.kernel.formula in (Formula.RBF, Formula.SQUARED_DISTANCE, Formula.DISTANCE)
    cdef Vec[floating] rate = splat(<floating>(-gram.kernel.gamma * LOG2_E))
    for j in range(columns.count):
        other = <const floating*>gram.Y.values + chosen(columns, j) * d
        found[j] = dense_distance(row, other, d, other + d) if distances else dot(row, other, d)
    if not distances:
        finish_products(&gram.kernel, columns.count, found, out)
        return
    for j in range(ceil_div(columns.count, step)):
        put(out, j * step, columns.count, from_distance(gram.kernel.formula, rate, load(found + j * step), out))
