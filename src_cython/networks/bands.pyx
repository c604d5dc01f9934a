"""A network's weights in bands: each band's gradient, and the optimiser's step while that is in the cache."""

from cython cimport floating
from libc.string cimport memset

from fastml._compiled.enums cimport Activation, Method
from fastml._compiled.layers cimport Layer, Network, make_network, transpose_weights
from fastml._compiled.rows cimport RowSubset, Rows, chosen, or_null
from fastml._compiled.runtime cimport Arena, team_size
from fastml._compiled.simd cimport Vec, add_scaled, ceil_div, lanes, load, over_root, padded, splat, store, total
from fastml._compiled.tile cimport Ahead, ahead_of, by_columns, multiply


cdef int make_trainer(Trainer* trainer, X, const floating[:, ::1] Y, const double[::1] weights, architecture,
                      const floating[::1] parameters, Py_ssize_t batch, double dropout, Arena arena) except -1:
    cdef Network* net = &trainer.net
    cdef Band* band
    cdef Py_ssize_t i, j, longest = 0, rows = min(batch, <Py_ssize_t>CHUNK)
    make_network(net, X, architecture, parameters, rows, True, dropout, arena)
    if len(Y) != net.X.n or Y.shape[1] != (1 if net.output == Activation.SOFTMAX else net.layers[net.depth].size) or (
            weights is not None and len(weights) != net.X.n):
        raise ValueError("the targets and weights must match X and the output layer")
    net.Y = &Y[0, 0]
    net.weights = or_null(weights)

    trainer.bands = <Band*>arena.zeros(sum(architecture[0]) // BAND + 2 * net.depth, sizeof(Band))
    trainer.band_count = trainer.widest = trainer.round = 0
    for i in range(1, net.depth + 1):
        trainer.widest = max(trainer.widest, net.layers[i].stride)
        for j in range(ceil_div(net.layers[i - 1].size + 1, BAND)):
            band = trainer.bands + trainer.band_count
            band.layer = i
            band.top = j * BAND
            band.count = min(<Py_ssize_t>BAND, net.layers[i - 1].size + 1 - band.top)
            trainer.band_count += 1
    # Weights cross between cores twice a batch, so threads pay only for far more work than usual.
    trainer.threads = team_size((rows + 16.0) * net.length / lanes(&Y[0, 0]) / 4, max(rows // 6, trainer.band_count))
    trainer.scratch = arena.zeros(trainer.threads * BAND * trainer.widest, sizeof(floating))
    trainer.first = arena.zeros(net.length, sizeof(floating))
    trainer.sums = <double*>arena.zeros(net.length, sizeof(double)) if batch > CHUNK else NULL
    if net.X.columns != NULL:
        for i in range(net.X.n):
            longest = max(longest, net.X.starts[i + 1] - net.X.starts[i])
        trainer.entries = <Entry*>arena.take(min(rows * longest, net.X.starts[net.X.n]) + rows, sizeof(Entry))
        trainer.entry_starts = <Py_ssize_t*>arena.take(net.X.d // BAND + 3, sizeof(Py_ssize_t))
    return 0


cdef void sort_entries(Trainer* trainer, RowSubset rows, const floating* values) noexcept nogil:
    """Group a sparse chunk's entries, with a 1 in column d of each row, by the band of weights that they meet."""
    cdef const Rows* X = &trainer.net.X
    cdef Py_ssize_t* free = trainer.entry_starts + 1
    cdef Py_ssize_t i, entry, row, band, last = X.d // BAND
    memset(trainer.entry_starts, 0, (last + 3) * sizeof(Py_ssize_t))
    for i in range(rows.count):
        row = chosen(rows, i)
        for entry in range(X.starts[row], X.starts[row + 1]):
            free[X.columns[entry] // BAND + 1] += 1
    for band in range(last):
        free[band + 1] += free[band]
    for i in range(rows.count):
        row = chosen(rows, i)
        for entry in range(X.starts[row], X.starts[row + 1]):
            band = X.columns[entry] // BAND
            trainer.entries[free[band]] = Entry(i, X.columns[entry], values[entry])
            free[band] += 1
        trainer.entries[free[last]] = Entry(i, X.d, 1)
        free[last] += 1


cdef void band_gradient(const Trainer* trainer, const Band* band, Py_ssize_t rows, floating* gradient,
                        Ahead* upcoming) noexcept nogil:
    """The band's rows of the gradient: transposed activations times deltas, over the chunk's rows."""
    cdef const Layer* layer = trainer.net.layers + band.layer
    cdef const floating* deltas = <const floating*>layer.deltas
    cdef Py_ssize_t i, at = layer.offset + band.top * layer.stride, size = band.count * layer.stride
    cdef Ahead weights = ahead_of(<const floating*>trainer.net.parameters + at, size, NULL)
    cdef Ahead second = ahead_of(<const floating*>trainer.second + at, size, &weights)
    cdef Ahead ahead = ahead_of(<const floating*>trainer.first + at, size, &second)
    cdef const floating* inputs
    cdef Entry entry
    if layer.below.activations != NULL:
        inputs = <const floating*>layer.below.activations + band.first_row * layer.below.stride + band.top
        multiply(band.count, layer.size, rows, by_columns(inputs, layer.below.stride), deltas, layer.stride, gradient,
                 layer.stride, False, upcoming if upcoming != NULL else &ahead)
        return
    memset(gradient, 0, band.count * layer.stride * sizeof(floating))
    for i in range(trainer.entry_starts[band.top // BAND], trainer.entry_starts[band.top // BAND + 1]):
        entry = trainer.entries[i]
        add_scaled(gradient + (entry.column - band.top) * layer.stride, <floating>entry.value,
                   deltas + entry.row * layer.stride, padded(deltas, layer.size))


cdef inline double descend(Method method, const Trainer* trainer, const floating* gradient, Py_ssize_t at,
                           Py_ssize_t rows, const Layer* layer, double alpha) noexcept nogil:
    """Apply the optimiser to `rows` rows of parameters from `at`. Returns their sum of squares beforehand."""
    cdef floating* parameters = <floating*>trainer.net.parameters + at
    cdef floating* first = <floating*>trainer.first + at
    cdef floating* second = <floating*>trainer.second + at
    cdef Vec[floating] share = splat(<floating>trainer.share), decay = splat(<floating>(alpha * trainer.share))
    cdef Vec[floating] rate = splat(<floating>trainer.rate), epsilon = splat(<floating>trainer.epsilon)
    cdef Vec[floating] keep1 = splat(<floating>trainer.first_decay), keep2 = splat(<floating>trainer.second_decay)
    cdef Vec[floating] take1 = splat(<floating>(1 - trainer.first_decay))
    cdef Vec[floating] take2 = splat(<floating>(1 - trainer.second_decay))
    cdef Vec[floating] squares = splat(<floating>0), w, g, m, v
    cdef Py_ssize_t row, column, j, step = lanes(gradient), vectors = ceil_div(layer.size, step), stride = layer.stride
    for row in range(rows):
        for column in range(vectors):
            j = row * stride + column * step
            w = load(parameters + j)
            squares = squares + w * w
            g = share * load(gradient + j) + decay * w
            if method == Method.GRADIENT_ONLY:
                store(first + j, g)
            elif method == Method.ADAM:
                m = keep1 * load(first + j) + take1 * g
                v = keep2 * load(second + j) + take2 * g * g
                store(first + j, m)
                store(second + j, v)
                store(parameters + j, w - over_root(rate * m, v, epsilon))
            else:
                m = keep1 * load(first + j) - rate * g
                store(first + j, m)
                store(parameters + j, w + (keep1 * m - rate * g if method == Method.NESTEROV else m))
    return total(squares)


cdef double update_rows(const Trainer* trainer, const floating* gradient, Py_ssize_t at, Py_ssize_t rows,
                        const Layer* layer, double alpha) noexcept nogil:
    if trainer.method == Method.ADAM:
        return descend(Method.ADAM, trainer, gradient, at, rows, layer, alpha)
    return descend(trainer.method, trainer, gradient, at, rows, layer, alpha)


cdef void update_band(const Trainer* trainer, Band* band, Py_ssize_t rows, bint last, floating* gradient,
                      Ahead* upcoming) noexcept nogil:
    """`upcoming` may name memory to fetch meanwhile, in place of the band's own weights."""
    cdef const Layer* layer = trainer.net.layers + band.layer
    cdef Py_ssize_t j, at = layer.offset + band.top * layer.stride
    cdef Py_ssize_t weights = min(band.count, layer.below.size - band.top)
    cdef double* sums = trainer.sums + at
    band_gradient(trainer, band, rows, gradient, upcoming)
    if trainer.sums != NULL:
        if not last:
            for j in range(band.count * layer.stride):
                sums[j] += gradient[j]
            return
        for j in range(band.count * layer.stride):
            gradient[j] += sums[j]
            sums[j] = 0
    band.penalty = update_rows(trainer, gradient, at, weights, layer, trainer.alpha)
    if weights < band.count:  # the biases, which have no penalty
        update_rows(trainer, gradient + weights * layer.stride, at + weights * layer.stride, 1, layer, 0)
    if layer.transposed != NULL and weights:
        transpose_weights(&trainer.net, band.layer, band.top, weights, gradient)
