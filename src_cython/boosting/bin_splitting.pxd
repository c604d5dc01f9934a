from libc.stdint cimport int64_t, uint32_t
from libcpp.utility cimport pair

from fastml._compiled.cuts cimport Cuts, Limits
from fastml._compiled.growth cimport Split
from fastml._compiled.histograms cimport Gradients
from fastml._compiled.lanes cimport Bin, bin_packed, bin_sum

ctypedef pair[double, Py_ssize_t] Category  # what it is sorted by, and its bin


cdef struct Parent:
    # A node whose split is sought.
    const Gradients* gradients
    const Bin* histogram
    Limits limits
    double total, lower, upper
    double score  # its sum times its value, which the children's must exceed
    double smoothing  # added to a category's Hessian
    bint bounded


cdef struct Scratch:
    Cuts cuts
    Category* categories
    Bin* bins


cdef void split_ordered(const Parent* parent, const Bin* bins, Py_ssize_t size, int sign, Scratch* scratch,
                        Split* split) noexcept nogil
cdef void split_categories(const Parent* parent, const Bin* bins, Py_ssize_t size, Scratch* scratch,
                           Split* split) noexcept nogil
cdef Bin mark_categories(const Parent* parent, const Bin* bins, Py_ssize_t size, Scratch* scratch, Split* split,
                         uint32_t* words) noexcept nogil


cdef inline double sum_of(const Gradients* gradients, Bin bin) noexcept nogil:
    return bin_sum(bin) / gradients.sum_scale


cdef inline double weight_of(const Gradients* gradients, Bin bin) noexcept nogil:
    return (bin_packed(bin) >> gradients.count_bits) / gradients.weight_scale


cdef inline Py_ssize_t count_of(const Gradients* gradients, Bin bin) noexcept nogil:
    return bin_packed(bin) & ((<int64_t>1 << gradients.count_bits) - 1)


cdef inline double tie(double score) noexcept nogil:
    """Scores that differ by less are tied, so that rounding decides nothing."""
    return 1e-11 * abs(score)
