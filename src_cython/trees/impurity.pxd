from libc.stdint cimport int32_t

from fastml._compiled.cuts cimport Channel, Cuts
from fastml._compiled.enums cimport Criterion
from fastml._compiled.runtime cimport Arena


cdef struct Record:
    double weight
    double value  # the weighted target; or, if the node is `labelled`, the number of the class's channel


cdef struct Summary:
    # The targets, which every node shares.
    Criterion criterion
    const double* y  # (n, outputs)
    Record* samples  # each row's weight and plain target, side by side
    Py_ssize_t outputs, classes  # the most that an output has, or 0 for regression
    Py_ssize_t room  # between two outputs' records
    # One node.
    double weight
    double impurity  # summed over the outputs
    double unit  # the fall in weight times impurity for a gain of 1
    double offset  # added to the mean of the last channel, it gives the value that may be monotonic
    double reach  # if the gain is the fall in one squared error, the targets' greatest gap from their mean; else 0
    bint pure, labelled
    Record* records
    Channel* channels
    Py_ssize_t n_channels
    int32_t* channel_starts  # for each output
    int32_t* slots  # each class's channel
    # For the absolute error: each record's place among the sorted targets, and scratch.
    int32_t* places
    double* ordered
    Record* tree


cdef int prepare_summary(Summary* summary, Py_ssize_t n, Arena arena) except -1
cdef void summarise(Summary* summary, const int32_t* rows, Py_ssize_t count, double* values) noexcept nogil
cdef void absolute_gains(const Summary* summary, const int32_t* order, Cuts* cuts) noexcept nogil
