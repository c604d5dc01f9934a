from cython cimport floating

from fastml._compiled.bands cimport Trainer
from fastml._compiled.layers cimport Network
from fastml._compiled.rows cimport RowSubset
from fastml._compiled.runtime cimport Arena
from fastml._compiled.tile cimport Ahead

cdef enum:
    MOST_SLICES = 2  # with more, the steps that one thread takes alone would be much of the time


cdef struct Slice:
    Py_ssize_t first, stop  # its inputs, which are whole bands
    Py_ssize_t first_row  # of its copy of them, in layer 0
    void* sums  # (rows, stride): what they send to layer 1
    void* gradient  # scratch for one band
    Ahead* upcoming  # its part of each row of the next batch: shuffled rows would keep it waiting


cdef struct Slices:
    Slice parts[MOST_SLICES]
    int count, threads  # the count is 0 where slices do not suit
    RowSubset waiting  # the epoch's rows that have yet to update the weights
    Py_ssize_t batch_size


cdef int make_slices(Slices* slices, Trainer* trainer, RowSubset order, Py_ssize_t rows, const floating* like,
                     Arena arena) except -1
cdef void begin_slices(const Slices* slices, const Network* net, const floating* like) noexcept nogil
cdef void pass_slices(Slices* slices, const Trainer* trainer, const floating* like) noexcept nogil
