from libc.stdint cimport int32_t, uint8_t, uint32_t

from fastml._compiled.bin_splitting cimport Parent, Scratch
from fastml._compiled.growth cimport Grower, Split
from fastml._compiled.histograms cimport Binned, Gradients
from fastml._compiled.lanes cimport Bin


cdef struct Sums:
    Bin total
    Bin left  # under the node's best split
    int32_t parent


cdef class HistogramGrower(Grower):
    cdef Binned binned
    cdef Gradients gradients
    cdef double l2, hessian_unit, feature_share
    cdef const uint8_t* interactions
    cdef Py_ssize_t n_interactions, branch_features, n_slots, set_words
    cdef int threads
    cdef Sums* sums
    cdef double* values
    cdef uint32_t* sets
    cdef Bin* pool  # histograms, of which slot s is that of the node owners[s], or of none if that is -1
    cdef int32_t* owners
    cdef Bin* others  # the histograms of each thread but the first
    cdef Bin* gathered
    cdef Scratch* scratch
    cdef uint8_t* allowed  # these two have a row for each of two siblings, and a column for each feature
    cdef Split* found
    cdef int32_t* candidates
    cdef uint8_t* directions  # for each bin of the feature that is being split, whether it goes left

    cdef int equip(self, object bins, object rules) except -1
    cdef void plant(self, Gradients gradients) noexcept nogil
    cdef Bin* claim(self, Py_ssize_t index, Py_ssize_t sibling) noexcept nogil
    cdef void allow_features(self, Py_ssize_t index, uint8_t* allowed) noexcept nogil
    cdef Parent describe(self, Py_ssize_t index, const Bin* histogram, Py_ssize_t sibling) noexcept nogil
    cdef void finish_group(self, Py_ssize_t group, const int32_t* rows, Py_ssize_t count, Bin* histogram,
                           Py_ssize_t parts, Bin* rest, const Parent* parents, Scratch* scratch) noexcept nogil
    cdef Bin* share_of(self, Py_ssize_t part, Bin* histogram) noexcept nogil
    cdef Py_ssize_t share_rows(self, const int32_t* rows, Py_ssize_t count, Bin* histogram) noexcept nogil
    cdef void measure(self, Py_ssize_t index, Bin* histogram, Py_ssize_t sibling, Bin* rest) noexcept nogil
    cdef void choose_split(self, Py_ssize_t index, const Parent* parent, const Split* found) noexcept nogil
