"""A multilayer perceptron's layers, forwards and backwards, for a block of rows on one thread."""

from cython cimport floating
from libc.stdint cimport uint32_t
from libc.string cimport memcpy

from fastml._compiled.enums cimport Activation
from fastml._compiled.rows cimport RowSubset, chosen, prefetch_row, sparse_product, view_rows
from fastml._compiled.runtime cimport Arena
from fastml._compiled.simd cimport (
    Vec,
    absolute,
    add_scaled,
    ceil_div,
    count_up,
    exponential,
    hyperbolic_tangent,
    if_less,
    lanes,
    load,
    load_first,
    logarithm,
    maximum,
    padded,
    stride_of,
    softmax,
    splat,
    store,
    total,
)
from fastml._compiled.tile cimport Ahead, ahead_of, by_rows, copy_transposed, multiply


cdef int make_network(Network* net, X, architecture, const floating[::1] parameters, Py_ssize_t rows, bint training,
                      double dropout, Arena arena) except -1:
    """Lay out the weights, and buffers for `rows` rows at a time."""
    cdef const floating* like = &parameters[0]
    cdef Py_ssize_t i, plain_length = 0, size = sizeof(floating)
    cdef Layer* layer
    sizes, hidden, output = architecture
    view_rows(&net.X, X, like, arena.blocks)
    net.depth = len(sizes) - 1
    net.length = 0
    net.dropout = dropout
    net.hidden, net.output = <Activation><int>hidden, <Activation><int>output
    net.layers = <Layer*>arena.zeros(len(sizes), sizeof(Layer))
    for i in range(net.depth + 1):
        layer = net.layers + i
        layer.size = sizes[i]
        layer.stride = stride_of(like, layer.size + (i < net.depth))
        if i or net.X.columns == NULL:
            layer.activations = arena.zeros(rows * layer.stride, size)
        if i == 0:
            continue
        layer.below = layer - 1
        layer.offset = net.length
        net.length += (layer.below.size + 1) * layer.stride
        plain_length += (layer.below.size + 1) * layer.size
        if training:
            layer.deltas = arena.zeros(rows * layer.stride, size)
            layer.kept = arena.zeros(rows * layer.stride, size) if dropout else NULL
            layer.transposed = arena.zeros(layer.size * layer.below.stride, size) if i > 1 else NULL
    if net.depth < 1 or sizes[0] != net.X.d or plain_length != len(parameters):
        raise ValueError("the layers' sizes do not match X and the parameters")

    net.parameters = arena.zeros(net.length, size)
    pad_parameters(net, like, <floating*>net.parameters)
    if training:
        net.losses = <double*>arena.take(rows, sizeof(double))
        for i in range(2, net.depth + 1):
            transpose_weights(net, i, 0, net.layers[i - 1].size, like)
    return 0


cdef void pad_parameters(const Network* net, const floating* plain, floating* strided) noexcept nogil:
    cdef Py_ssize_t i, _
    for i in range(1, net.depth + 1):
        for _ in range(net.layers[i - 1].size + 1):
            memcpy(strided, plain, net.layers[i].size * sizeof(floating))
            plain += net.layers[i].size
            strided += net.layers[i].stride


cdef void unpad_parameters(const Network* net, const floating* strided, floating* plain) noexcept nogil:
    cdef Py_ssize_t i, _
    for i in range(1, net.depth + 1):
        for _ in range(net.layers[i - 1].size + 1):
            memcpy(plain, strided, net.layers[i].size * sizeof(floating))
            plain += net.layers[i].size
            strided += net.layers[i].stride


cdef void transpose_weights(const Network* net, Py_ssize_t layer, Py_ssize_t top, Py_ssize_t count,
                            const floating* like) noexcept nogil:
    """Refresh the transposed copy of `count` rows of a layer's weights, from `top`, a whole number of vectors."""
    cdef const Layer* into = net.layers + layer
    copy_transposed(<const floating*>net.parameters + into.offset + top * into.stride, into.stride, count, into.size,
                    <floating*>into.transposed + top, into.below.stride)


cdef inline Vec[floating] sigmoid(Vec[floating] z, const floating* like) noexcept nogil:
    return splat(<floating>1) / (splat(<floating>1) + exponential(splat(<floating>0) - z))


cdef void activate(Activation kind, floating* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t j, step = lanes(values)
    cdef Vec[floating] z
    for j in range(count // step):
        z = load(values + j * step)
        if kind == Activation.RELU:
            z = maximum(splat(<floating>0), z)
        elif kind == Activation.LOGISTIC:
            z = sigmoid(z, values)
        elif kind == Activation.TANH:
            z = hyperbolic_tangent(z)
        elif kind == Activation.EXP:
            z = exponential(z)
        store(values + j * step, z)


cdef void chain_rule(Activation kind, const floating* activations, const floating* kept, floating keep,
                     floating* deltas, Py_ssize_t count) noexcept nogil:
    """Multiply the deltas by the activation's derivative, which its value gives."""
    cdef Py_ssize_t j, step = lanes(deltas)
    cdef Vec[floating] a, delta, zero = splat(<floating>0), one = splat(<floating>1)
    for j in range(count // step):
        a = load(activations + j * step)
        delta = load(deltas + j * step)
        if kept != NULL:
            a = a * splat(keep)  # as it was before dropout scaled it
            delta = delta * load(kept + j * step)
        if kind == Activation.RELU:
            delta = if_less(zero, a, delta, zero)
        elif kind == Activation.LOGISTIC:
            delta = delta * a * (one - a)
        elif kind == Activation.TANH:
            delta = delta * (one - a * a)
        store(deltas + j * step, delta)


cdef inline uint32_t scramble(uint32_t bits) noexcept nogil:
    """MurmurHash3's finaliser. A hash, unlike a generator, gives the same mask on any thread."""
    bits = (bits ^ (bits >> 16)) * 0x85EBCA6BU
    bits = (bits ^ (bits >> 13)) * 0xC2B2AE35U
    return bits ^ (bits >> 16)


cdef void drop_units(const Network* net, Py_ssize_t layer, Py_ssize_t row, floating* values,
                     floating* kept) noexcept nogil:
    cdef uint32_t key = scramble(scramble(net.seed + <uint32_t>layer) + <uint32_t>row)
    cdef uint32_t threshold = <uint32_t>(net.dropout * 4294967296.0)
    cdef floating factor = 1 / (1 - net.dropout)
    cdef int j, size = padded(values, net.layers[layer].size)
    for j in range(size):
        kept[j] = factor if scramble(key + <uint32_t>j * 0x9E3779B9U) >= threshold else 0
    for j in range(size):
        values[j] *= kept[j]


cdef void weigh_inputs(const Network* net, RowSubset rows, Py_ssize_t top, Py_ssize_t first, Py_ssize_t stop,
                       floating* sums, Ahead* ahead) noexcept nogil:
    """Copy dense inputs `first` to `stop` into layer 0, and sum what they send to layer 1. Input d is the 1."""
    cdef const Layer* layer = net.layers + 1
    cdef const floating* X = <const floating*>net.X.values + first
    cdef Py_ssize_t i, d = net.X.d, count = min(stop, d) - first, stride = layer.below.stride
    cdef floating* inputs = <floating*>layer.below.activations + top * stride + first
    for i in range(rows.count):
        if i + 4 < rows.count:
            prefetch_row(X + chosen(rows, i + 4) * d, count)
        memcpy(inputs + i * stride, X + chosen(rows, i) * d, count * sizeof(floating))
        if stop > d:
            inputs[i * stride + count] = 1
    multiply(rows.count, layer.size, stop - first, by_rows(inputs, stride),
             <const floating*>net.parameters + first * layer.stride, layer.stride, sums, layer.stride, False, ahead)


cdef void propagate_sums(const Network* net, RowSubset rows, Py_ssize_t top, const floating* like) noexcept nogil:
    """`propagate`, once layer 1 holds its weighted sums."""
    cdef const floating* weights
    cdef const Layer* layer
    cdef const Layer* above
    cdef floating* values
    cdef Py_ssize_t i, index, stride
    cdef Ahead ahead
    for index in range(1, net.depth):
        layer = net.layers + index
        above = layer + 1
        stride = layer.stride
        values = <floating*>layer.activations + top * stride
        for i in range(rows.count):
            activate(net.hidden, values + i * stride, padded(like, layer.size))
            if net.dropout:
                drop_units(net, index, chosen(rows, i), values + i * stride, <floating*>layer.kept + (top + i) * stride)
            values[i * stride + layer.size] = 1
        weights = <const floating*>net.parameters + above.offset
        ahead = ahead_of(weights, (layer.size + 1) * above.stride, NULL)
        multiply(rows.count, above.size, layer.size + 1, by_rows(values, stride), weights, above.stride,
                 <floating*>above.activations + top * above.stride, above.stride, False, &ahead)


cdef void propagate(const Network* net, RowSubset rows, Py_ssize_t top, const floating* like) noexcept nogil:
    """Fill the activations from row `top` on. The output layer is left before its activation."""
    cdef const Layer* layer = net.layers + 1
    cdef Py_ssize_t i, d = net.X.d, stride = layer.stride
    cdef const floating* weights = <const floating*>net.parameters
    cdef floating* sums = <floating*>layer.activations + top * stride
    cdef Ahead ahead = ahead_of(weights, (d + 1) * stride, NULL)
    if net.X.columns == NULL:
        weigh_inputs(net, rows, top, 0, d + 1, sums, &ahead)
    else:
        sparse_product(&net.X, rows, NULL, weights, stride, layer.size, sums, stride)
        for i in range(rows.count):
            add_scaled(sums + i * stride, <floating>1, weights + d * stride, stride)
    propagate_sums(net, rows, top, like)


cdef double apply_output(const Network* net, floating* row, const floating* target) noexcept nogil:
    """Turn one row of the output layer into predictions. With a target, subtract it, and return the loss."""
    cdef Py_ssize_t j, count, size = net.layers[net.depth].size, step = lanes(row)
    cdef double loss
    if net.output == Activation.SOFTMAX:
        if target == NULL:
            return softmax(row, size)
        j = <Py_ssize_t>target[0]
        loss = -row[j]
        loss += softmax(row, size)
        row[j] -= 1
        return loss
    if target == NULL:
        activate(net.output, row, padded(row, size))
        return 0

    cdef Vec[floating] zero = splat(<floating>0), one = splat(<floating>1), losses = zero, z, y, error, term, inside
    for j in range(ceil_div(size, step)):
        count = min(step, size - j * step)
        z, y = load(row + j * step), load_first(target + j * step, count)
        if net.output == Activation.LOGISTIC:
            error = sigmoid(z, row) - y
            term = maximum(zero, z) - y * z + logarithm(one + exponential(zero - absolute(z)))
        elif net.output == Activation.EXP:
            error = exponential(z) - y
            term = error + y * (logarithm(if_less(zero, y, y, one)) - z)
        else:
            error = z - y
            term = splat(<floating>0.5) * error * error
        inside = if_less(count_up(<floating>0), splat(<floating>count), one, zero)
        losses = losses + inside * term
        store(row + j * step, inside * error)
    return total(losses)


cdef void backpropagate(const Network* net, RowSubset rows, Py_ssize_t top, const floating* like) noexcept nogil:
    """After `propagate`: each row's weighted loss, and the deltas of every layer."""
    cdef const Layer* layer = net.layers + net.depth
    cdef Py_ssize_t i, j, row, index, at, step = lanes(like)
    cdef Py_ssize_t width = 1 if net.output == Activation.SOFTMAX else layer.size
    cdef floating* values
    cdef double weight
    for i in range(rows.count):
        row = chosen(rows, i)
        at = (top + i) * layer.stride
        values = <floating*>layer.activations + at
        weight = 1 if net.weights == NULL else net.weights[row]
        net.losses[top + i] = weight * apply_output(net, values, <const floating*>net.Y + row * width)
        for j in range(ceil_div(layer.size, step)):
            store(<floating*>layer.deltas + at + j * step, splat(<floating>weight) * load(values + j * step))

    for index in range(net.depth - 1, 0, -1):
        layer = net.layers + index
        multiply(rows.count, layer.size, layer[1].size,
                 by_rows(<const floating*>layer[1].deltas + top * layer[1].stride, layer[1].stride),
                 <const floating*>layer[1].transposed, layer.stride, <floating*>layer.deltas + top * layer.stride,
                 layer.stride, False, NULL)
        at = top * layer.stride
        chain_rule(net.hidden, <const floating*>layer.activations + at,
                   <const floating*>layer.kept + at if net.dropout else <const floating*>NULL,
                   <floating>(1 - net.dropout), <floating*>layer.deltas + at, rows.count * layer.stride)
