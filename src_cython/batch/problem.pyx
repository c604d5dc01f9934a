"""One problem of a batch: its rows, gathered once into one core's cache, and the passes over them.

Coefficients W are `outputs` rows of `width`, end to end. They apply to Z = [X - origin, 1].
"""

from libc.math cimport INFINITY, isfinite, sqrt
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from fastml._compiled.enums cimport Family
from fastml._compiled.losses cimport apply_loss
from fastml._compiled.rows cimport read_row
from fastml._compiled.runtime cimport Arena
from fastml._compiled.simd cimport (
    MOST_LANES,
    Vec,
    absolute,
    ceil_div,
    greatest,
    lanes,
    load,
    load_first,
    maximum,
    minimum,
    prefetch,
    round_up,
    softmax,
    splat,
    store,
    transpose,
)
from fastml._compiled.small cimport add_cross_products, add_products
from fastml._compiled.tile cimport by_rows, multiply

cdef enum:
    BLOCK = 64  # rows at a time, which stay in the first-level cache with their weighted copy
    LOOKAHEAD = 48  # rows, since those of a group may lie anywhere


cdef int allocate(Problem* problem, const Shared* shared, Py_ssize_t most_rows, Arena arena) except -1:
    cdef Py_ssize_t n = round_up(most_rows + 1, MOST_LANES), k = shared.outputs, stride = shared.stride
    problem.shared = shared
    problem.rows = <Py_ssize_t*>arena.take(n, sizeof(Py_ssize_t))
    problem.places = <Py_ssize_t*>arena.take(shared.classes + 1, sizeof(Py_ssize_t))
    problem.totals = <double*>arena.take(shared.classes + 1, sizeof(double))
    problem.origin = <double*>arena.zeros(3 * stride, sizeof(double))
    problem.Z = <double*>arena.zeros(n * stride, sizeof(double))
    problem.y = <double*>arena.take(n, sizeof(double))
    problem.weights = <double*>arena.take(n, sizeof(double))
    problem.offset = <double*>arena.take(n, sizeof(double))
    problem.curvatures = <double*>arena.take(n * k + MOST_LANES, sizeof(double))
    problem.scores = <double*>arena.take(k * BLOCK, sizeof(double))
    problem.scaled = <double*>arena.take(BLOCK * stride + n, sizeof(double))
    problem.products = <double*>arena.take(stride * stride, sizeof(double))
    problem.padded = <double*>arena.zeros(2 * k * stride, sizeof(double))
    return 0


cdef inline void read(const Shared* shared, Py_ssize_t row, double* out) noexcept nogil:
    if shared.X.single:
        read_row(&shared.X, row, out, <const float*>NULL)
    else:
        read_row(&shared.X, row, out, <const double*>NULL)


cdef bint choose_rows(Problem* problem, Entries entries) noexcept nogil:
    """List the rows that have weight. A row without any must still be finite, as in a single fit."""
    cdef const Shared* shared = problem.shared
    cdef Py_ssize_t i, j, row, listed = 0, n = 0
    cdef const int32_t* counts = entries.counts
    cdef Py_ssize_t* rows = problem.rows
    cdef double* weights = problem.weights
    cdef double weight
    for i in range(entries.size):
        rows[listed] = i if entries.rows == NULL else entries.rows[i]
        weights[listed] = 1 if counts == NULL else counts[i]
        listed += counts == NULL or counts[i] > 0
    problem.n = listed
    problem.weighted = counts != NULL or shared.weights != NULL or shared.balanced
    if shared.weights == NULL:
        return listed > 0
    for i in range(listed):
        row = rows[i]
        weight = weights[i] * shared.weights[row]
        if 0 < weight < INFINITY:
            rows[n] = row
            weights[n] = weight
            n += 1
            continue
        if weight != 0 or not isfinite(shared.y[row]) or (shared.offset != NULL and not isfinite(shared.offset[row])):
            return False
        read(shared, row, problem.scaled)
        for j in range(shared.X.d):
            if not isfinite(problem.scaled[j]):
                return False
    problem.n = n
    return n > 0


cdef void choose_origin(Problem* problem) noexcept nogil:
    """The median of the first three rows: offsets do not cancel, and a constant column becomes exactly zero.

    The column of ones is staged as 0 less an origin of -1.
    """
    cdef const Shared* shared = problem.shared
    cdef double* origin = problem.origin
    cdef Py_ssize_t i, j, stride = shared.stride, step = lanes(origin)
    cdef Vec[double] a, b, c
    if not shared.intercept:
        return
    for i in range(3):
        read(shared, problem.rows[min(i, problem.n - 1)], origin + i * stride)
    for j in range(stride // step):
        a = load(origin + j * step)
        b = load(origin + stride + j * step)
        c = load(origin + 2 * stride + j * step)
        store(origin + j * step, maximum(minimum(a, b), minimum(maximum(a, b), c)))
    origin[shared.X.d] = -1


cdef inline void fetch_row(const Shared* shared, Py_ssize_t row) noexcept nogil:
    """Start fetching a row's target, and its first and last lines. The hardware follows a long row by itself."""
    cdef Py_ssize_t length = shared.X.d * (sizeof(float) if shared.X.single else sizeof(double))
    prefetch(shared.y + row)
    if shared.X.columns == NULL:
        prefetch(<const char*>shared.X.values + row * length)
        prefetch(<const char*>shared.X.values + (row + 1) * length - 1)


cdef void gather(Problem* problem, Entries entries) noexcept nogil:
    cdef const Shared* shared = problem.shared
    cdef const double* values = <const double*>shared.X.values
    cdef const double* origin = problem.origin
    cdef const double* source
    cdef double* out
    cdef Py_ssize_t i, j, row, n = problem.n, d = shared.X.d, stride = shared.stride, step = lanes(origin)
    cdef Py_ssize_t whole = d // step
    cdef bint plain = shared.X.columns == NULL and not shared.X.single
    for i in range(n):
        if entries.rows != NULL and i + LOOKAHEAD < entries.listed:
            fetch_row(shared, entries.rows[i + LOOKAHEAD])
        row = problem.rows[i]
        out = problem.Z + i * stride
        source = values + row * d if plain else out
        if not plain:
            read(shared, row, out)
        for j in range(whole):
            store(out + j * step, load(source + j * step) - load(origin + j * step))
        j = whole * step
        store(out + j, load_first(source + j, d - j) - load(origin + j))
        problem.y[i] = shared.y[row]
        if shared.offset != NULL:
            problem.offset[i] = shared.offset[row]


cdef bint renumber_classes(Problem* problem) noexcept nogil:
    """A problem knows only the classes that it has, and needs two."""
    cdef const Shared* shared = problem.shared
    cdef Py_ssize_t i, label, present = 0
    cdef double weight = 0
    for label in range(shared.classes):
        problem.totals[label] = 0
    for i in range(problem.n):
        if not 0 <= problem.y[i] < shared.classes:
            return False
        problem.totals[<Py_ssize_t>problem.y[i]] += problem.weights[i]
    for label in range(shared.classes):
        problem.places[label] = present if problem.totals[label] > 0 else -1
        present += problem.totals[label] > 0
        weight += problem.totals[label]
    if shared.balanced or present < shared.classes:
        for i in range(problem.n):
            label = <Py_ssize_t>problem.y[i]
            problem.y[i] = problem.places[label]
            if shared.balanced:
                problem.weights[i] *= weight / present / problem.totals[label]
    problem.weight = weight
    problem.outputs = 1 if present == 2 else present
    return present >= 2


cdef bint stage(Problem* problem, Entries entries) noexcept nogil:
    """Gather the rows. False if they make no problem."""
    cdef const Shared* shared = problem.shared
    cdef Py_ssize_t i
    cdef double weight = 0
    if not choose_rows(problem, entries):
        return False
    choose_origin(problem)
    gather(problem, entries)
    if shared.classes:
        if not renumber_classes(problem):
            return False
    else:
        if problem.weighted:
            for i in range(problem.n):
                weight += problem.weights[i]
        problem.weight = weight if problem.weighted else problem.n
        problem.outputs = 1
    problem.unknowns = problem.outputs * shared.width
    problem.l1 = shared.l1 * (problem.weight if shared.per_weight else 1)
    problem.l2 = shared.l2 * (problem.weight if shared.per_weight else 1)
    return True


cdef void pad(Problem* problem, const double* W) noexcept nogil:
    cdef Py_ssize_t c, width = problem.shared.width
    for c in range(problem.outputs):
        memcpy(problem.padded + c * problem.shared.stride, W + c * width, width * sizeof(double))


cdef void block_scores(Problem* problem, Py_ssize_t top, Py_ssize_t count) noexcept nogil:
    """scores[c, i] for the padded coefficients. A transpose turns a vector of rows' partial sums into their totals."""
    cdef Vec[double] sums[MOST_LANES]
    cdef Vec[double] coefficients
    cdef const double* Z
    cdef Py_ssize_t c, i, j, lane, stride = problem.shared.stride, step = lanes(problem.Z)
    for c in range(problem.outputs):
        for i in range(ceil_div(count, step)):
            Z = problem.Z + (top + i * step) * stride
            for lane in range(step):
                sums[lane] = splat(0.0)
            for j in range(stride // step):
                coefficients = load(problem.padded + c * stride + j * step)
                for lane in range(step):
                    sums[lane] = sums[lane] + coefficients * load(Z + lane * stride + j * step)
            transpose(&sums[0])
            for lane in range(1, step):
                sums[0] = sums[0] + sums[lane]
            store(problem.scores + c * BLOCK + i * step, sums[0])


cdef double apply_softmax(Problem* problem, Py_ssize_t top, Py_ssize_t count) noexcept nogil:
    """As `apply_loss`, for several scores."""
    cdef Py_ssize_t c, i, label, k = problem.outputs
    cdef double* probabilities
    cdef double own, loss = 0
    for i in range(count):
        probabilities = problem.curvatures + (top + i) * k
        label = <Py_ssize_t>problem.y[top + i]
        for c in range(k):
            probabilities[c] = problem.scores[c * BLOCK + i]
        own = probabilities[label]
        loss += problem.weights[top + i] * (softmax(probabilities, k) - own)
        for c in range(k):
            problem.scores[c * BLOCK + i] = problem.weights[top + i] * (probabilities[c] - (c == label))
    return loss


cdef double loss_and_gradient(Problem* problem, const double* W, double* gradient) noexcept nogil:
    cdef const Shared* shared = problem.shared
    cdef Py_ssize_t c, i, count, top = 0, k = problem.outputs, stride = shared.stride
    cdef double* sums = problem.padded + shared.outputs * stride
    cdef double loss = 0
    pad(problem, W)
    while top < problem.n:
        count = min(<Py_ssize_t>BLOCK, problem.n - top)
        block_scores(problem, top, count)
        if shared.offset != NULL:
            for i in range(count):
                problem.scores[i] += problem.offset[top + i]
        if k > 1:
            loss += apply_softmax(problem, top, count)
        else:
            loss += apply_loss(shared.loss, count, problem.scores, problem.y + top, problem.weights + top,
                               problem.curvatures + top)
        multiply(k, shared.width, count, by_rows(problem.scores, BLOCK), problem.Z + top * stride, stride, sums, stride,
                 top > 0, NULL)
        top += count
    for c in range(k):
        memcpy(gradient + c * shared.width, sums + c * stride, shared.width * sizeof(double))
    return loss


cdef void scatter(Problem* problem, const double* weights, Py_ssize_t width, double* sums) noexcept nogil:
    """The lower triangle of Z' diag(weights) Z, at Z's stride. NULL stands for weights of one."""
    cdef Py_ssize_t i, j, count, top = 0, stride = problem.shared.stride, step = lanes(sums)
    cdef const double* Z
    cdef double* scaled = problem.scaled
    cdef Vec[double] weight
    memset(sums, 0, width * stride * sizeof(double))
    if weights == NULL:
        add_cross_products(problem.Z, problem.Z, problem.n, width, stride, sums)
        return
    while top < problem.n:
        count = min(<Py_ssize_t>BLOCK, problem.n - top)
        Z = problem.Z + top * stride
        for i in range(count):
            weight = splat(<double>weights[top + i])
            for j in range(stride // step):
                store(scaled + i * stride + j * step, weight * load(Z + i * stride + j * step))
        add_cross_products(Z, scaled, count, width, stride, sums)
        top += count


cdef void scatter_curved(Problem* problem, double* sums) noexcept nogil:
    """`scatter` by a hinge's curvatures, which are zero but for the few rows within the margin."""
    cdef Py_ssize_t i, j, count = 0, width = problem.shared.width, stride = problem.shared.stride, step = lanes(sums)
    cdef Vec[double] root
    memset(sums, 0, width * stride * sizeof(double))
    for i in range(problem.n):
        if problem.curvatures[i] > 0:
            root = splat(<double>sqrt(problem.curvatures[i]))
            for j in range(stride // step):
                store(problem.scaled + count * stride + j * step, root * load(problem.Z + i * stride + j * step))
            count += 1
        if count == BLOCK or (count and i == problem.n - 1):
            add_products(problem.scaled, count, width, stride, sums)
            count = 0


cdef void add_block(Problem* problem, Py_ssize_t a, Py_ssize_t b, double sign, double* H) noexcept nogil:
    """Add the symmetric matrix whose lower triangle is in `products` to the block of H for outputs a and b."""
    cdef Py_ssize_t i, j, width = problem.shared.width, stride = problem.shared.square_stride
    cdef double* block = H + a * width * stride + b * width
    cdef const double* row
    for i in range(width):
        row = problem.products + i * problem.shared.stride
        block[i * stride + i] += sign * row[i]
        for j in range(i):
            block[i * stride + j] += sign * row[j]
            block[j * stride + i] += sign * row[j]


cdef void hessian(Problem* problem, double* H) noexcept nogil:
    """Of the loss, at the last point that was evaluated."""
    cdef const Shared* shared = problem.shared
    cdef Py_ssize_t a, b, i, k = problem.outputs
    cdef double* weights = problem.scaled + BLOCK * shared.stride
    memset(H, 0, problem.unknowns * shared.square_stride * sizeof(double))
    if k == 1:
        if shared.loss.family == Family.SQUARED_HINGE:
            scatter_curved(problem, problem.products)
        else:
            scatter(problem, problem.curvatures, shared.width, problem.products)
        add_block(problem, 0, 0, 1, H)
    for a in range(k):
        for b in range(a):  # each row of diag(p) - p p' sums to zero, which gives the diagonal blocks
            for i in range(problem.n):
                weights[i] = problem.weights[i] * problem.curvatures[i * k + a] * problem.curvatures[i * k + b]
            scatter(problem, weights, shared.width, problem.products)
            add_block(problem, a, b, -1, H)
            add_block(problem, b, a, -1, H)
            add_block(problem, a, a, 1, H)
            add_block(problem, b, b, 1, H)


cdef double largest_move(Problem* problem, const double* step) noexcept nogil:
    """The most that a step changes any row's score; with several scores, the difference between two of them."""
    cdef Py_ssize_t c, i, size, count, top = 0, length = lanes(step)
    cdef Vec[double] scores, low, high, largest = splat(0.0)
    pad(problem, step)
    while top < problem.n:
        count = min(<Py_ssize_t>BLOCK, problem.n - top)
        block_scores(problem, top, count)
        for i in range(ceil_div(count, length)):
            size = min(length, count - i * length)
            low = high = load_first(problem.scores + i * length, size)
            for c in range(1, problem.outputs):
                scores = load_first(problem.scores + c * BLOCK + i * length, size)
                low = minimum(low, scores)
                high = maximum(high, scores)
            largest = maximum(largest, absolute(high) if problem.outputs == 1 else high - low)
        top += count
    return greatest(largest)
