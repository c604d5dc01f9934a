"""A step of a small network on a small batch, which is too little work for its weights to change cores twice.

The inputs are cut into slices, and a thread keeps its slice's weights from batch to batch. The shape alone sets the
slices, so the result does not depend on the number of threads.
"""

from cython cimport floating
from cython.parallel cimport prange

from fastml._compiled.bands cimport BAND, Trainer, update_band
from fastml._compiled.layers cimport Layer, Network, backpropagate, propagate_sums, weigh_inputs
from fastml._compiled.rows cimport RowSubset, chosen, within
from fastml._compiled.runtime cimport Arena, team_size
from fastml._compiled.simd cimport add_scaled, ceil_div, flush_denormals, lanes, padded, restore_denormals
from fastml._compiled.sweep cimport part_start
from fastml._compiled.tile cimport Ahead, ahead_of


cdef Py_ssize_t NEAR_BYTES = 1 << 18  # so many weights stay in the second-level cache, with the optimiser's state
cdef Py_ssize_t SMALL_BATCH = 64  # more rows than this repay sharing them out
cdef Py_ssize_t SLICE_WEIGHTS = 8192  # of the first layer: fewer do not repay a thread
cdef Py_ssize_t PAGE = 4096  # a core reads ahead to the end of one, and so would take another's lines


cdef void* own_pages(Py_ssize_t size, Arena arena) except NULL:
    return <char*>arena.zeros(size + 2 * PAGE, 1) + PAGE


cdef int make_slices(Slices* slices, Trainer* trainer, RowSubset order, Py_ssize_t rows, const floating* like,
                     Arena arena) except -1:
    """Cut the inputs into slices if the network and its batches are small, and give each its own rows of layer 0."""
    cdef Network* net = &trainer.net
    cdef Py_ssize_t size = sizeof(floating), inputs = net.X.d + 1, stride = net.layers[1].stride
    cdef Py_ssize_t i, band, bands = ceil_div(inputs, BAND), spacing = rows + ceil_div(PAGE, inputs * size)
    cdef Slice* part
    slices.count = 0
    slices.waiting = order
    slices.batch_size = rows
    if net.X.columns != NULL or rows > SMALL_BATCH or net.length * size > NEAR_BYTES:
        return 0
    slices.count = max(1, min(inputs * stride // SLICE_WEIGHTS, bands, <Py_ssize_t>MOST_SLICES))
    slices.threads = team_size(2 * (rows + 16.0) * inputs * stride / lanes(like), slices.count)
    if slices.count > 1:
        net.layers[0].activations = arena.zeros(slices.count * spacing * net.layers[0].stride, size)
    for i in range(slices.count):
        part = &slices.parts[i]
        part.first = BAND * part_start(bands, slices.count, i)
        part.stop = min(BAND * part_start(bands, slices.count, i + 1), inputs)
        part.first_row = i * spacing
        part.sums = own_pages(rows * stride * size, arena) if i else net.layers[1].activations
        part.gradient = own_pages(BAND * trainer.widest * size, arena)
        part.upcoming = <Ahead*>own_pages(rows * sizeof(Ahead), arena)
        for band in range(part.first // BAND, ceil_div(part.stop, BAND)):
            trainer.bands[band].first_row = part.first_row
    return 0


cdef void weigh_slice(const Slice* part, const Network* net, RowSubset waiting, Py_ssize_t size,
                      const floating* like) noexcept nogil:
    """Weigh the first batch of the waiting rows, and start to fetch the second."""
    cdef RowSubset batch = within(waiting, 0, size), upcoming = within(waiting, size, size)
    cdef const floating* values = <const floating*>net.X.values + part.first
    cdef Py_ssize_t i, d = net.X.d
    cdef unsigned previous = flush_denormals()
    for i in range(upcoming.count):
        part.upcoming[i] = ahead_of(values + chosen(upcoming, i) * d, min(part.stop, d) - part.first,
                                    part.upcoming + i + 1 if i + 1 < upcoming.count else NULL)
    weigh_inputs(net, batch, part.first_row, part.first, part.stop, <floating*>part.sums, part.upcoming)
    restore_denormals(previous)


cdef void join_slices(const Slices* slices, const Network* net, RowSubset batch, const floating* like) noexcept nogil:
    """Add up the slices' sums, and pass through the other layers and back."""
    cdef const Layer* layer = net.layers + 1
    cdef Py_ssize_t i, row, width = padded(like, layer.size)
    cdef unsigned previous = flush_denormals()
    for i in range(1, slices.count):
        for row in range(batch.count):
            add_scaled(<floating*>layer.activations + row * layer.stride, <floating>1,
                       <const floating*>slices.parts[i].sums + row * layer.stride, width)
    propagate_sums(net, batch, 0, like)
    backpropagate(net, batch, 0, like)
    restore_denormals(previous)


cdef void update_slice(const Slice* part, const Trainer* trainer, Py_ssize_t rows, const floating* like) noexcept nogil:
    """The slice's bands. The first slice also takes those of the other layers, which its thread has just used."""
    cdef floating* gradient = <floating*>part.gradient
    cdef Py_ssize_t band
    cdef unsigned previous = flush_denormals()
    for band in range(part.first // BAND, ceil_div(part.stop, BAND)):
        update_band(trainer, trainer.bands + band, rows, True, gradient, part.upcoming)
    if part.first == 0:
        for band in range(ceil_div(trainer.net.X.d + 1, BAND), trainer.band_count):
            update_band(trainer, trainer.bands + band, rows, True, gradient, part.upcoming)
    restore_denormals(previous)


cdef void begin_slices(const Slices* slices, const Network* net, const floating* like) noexcept nogil:
    """Weigh the first batch."""
    cdef int i
    for i in range(slices.count):
        weigh_slice(&slices.parts[i], net, slices.waiting, slices.batch_size, like)


cdef void advance_slice(const Slices* slices, int index, const Trainer* trainer, Py_ssize_t rows,
                        const floating* like) noexcept nogil:
    update_slice(&slices.parts[index], trainer, rows, like)
    weigh_slice(&slices.parts[index], &trainer.net, slices.waiting, slices.batch_size, like)


cdef void pass_slices(Slices* slices, const Trainer* trainer, const floating* like) noexcept nogil:
    """Finish the batch that has been weighed, and weigh the next. So threads meet only once for each."""
    cdef RowSubset batch = within(slices.waiting, 0, slices.batch_size)
    cdef int i
    join_slices(slices, &trainer.net, batch, like)
    slices.waiting = within(slices.waiting, batch.count, slices.waiting.count)
    if slices.threads == 1:  # even a team of one costs a microsecond
        for i in range(slices.count):
            advance_slice(slices, i, trainer, batch.count, like)
        return
    for i in prange(slices.count, num_threads=slices.threads, schedule="static"):
        advance_slice(slices, i, trainer, batch.count, like)
