from cython cimport floating
from libcpp.atomic cimport atomic

from fastml._compiled.enums cimport Method
from fastml._compiled.layers cimport Network
from fastml._compiled.rows cimport RowSubset
from fastml._compiled.runtime cimport Arena
from fastml._compiled.tile cimport Ahead

cdef enum:
    BAND = 48  # rows of weights that one task updates
    CHUNK = 512  # rows whose activations are held at once; a larger batch sums its chunks in float64


cdef struct Band:
    Py_ssize_t layer, top, count
    Py_ssize_t first_row  # of its inputs, among the activations of the layer below
    atomic[Py_ssize_t] round  # the last in which a thread took it
    double penalty  # the sum of its squared weights before the update


cdef struct Entry:  # of a sparse chunk
    Py_ssize_t row, column
    double value


cdef struct Trainer:
    Network net
    Method method
    double alpha, rate, first_decay, second_decay, epsilon
    double share  # one over the batch's weight
    void* first  # the velocity, Adam's first moment, or the gradient
    void* second
    double* sums  # the gradient so far, when a batch has several chunks
    Band* bands
    Py_ssize_t band_count, widest, round
    int threads
    void* scratch  # (threads, BAND, widest)
    Entry* entries  # a sparse chunk, by band
    Py_ssize_t* entry_starts


cdef int make_trainer(Trainer* trainer, X, const floating[:, ::1] Y, const double[::1] weights, architecture,
                      const floating[::1] parameters, Py_ssize_t batch, double dropout, Arena arena) except -1
cdef void sort_entries(Trainer* trainer, RowSubset rows, const floating* values) noexcept nogil
cdef void update_band(const Trainer* trainer, Band* band, Py_ssize_t rows, bint last, floating* gradient,
                      Ahead* upcoming) noexcept nogil
