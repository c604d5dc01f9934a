from libc.stdint cimport int32_t, uint8_t, uint32_t

from fastml._compiled.lanes cimport Bin


cdef enum:
    GROUP = 8  # narrow features whose histograms are filled together: they take two thirds of the first cache
    STRIDE = 264  # bins between two narrow features: room for a last vector, and not a multiple of a page
    NARROW_BINS = 255
    BLOCK = 4096  # rows that stay in the second cache while each group takes its turn


cdef struct Binned:
    Py_ssize_t n, d, n_narrow, n_wide
    Py_ssize_t n_groups  # those of narrow features, and then one for each wide feature
    Py_ssize_t length  # of a node's histogram, in bins
    Py_ssize_t row_bytes
    const uint8_t* narrow
    const uint8_t* by_rows
    const uint32_t* wide
    const Py_ssize_t* sizes
    const uint8_t* categorical
    const Py_ssize_t* features  # the narrow ones, and then the wide ones
    const Py_ssize_t* columns  # each feature's place among those
    const Py_ssize_t* offsets  # where each feature's bins start


cdef struct Gradients:
    const float* pairs  # each row's negative gradient and Hessian
    const double* weights  # or NULL. They are applied after the rounding, so that they equal repeated rows.
    double sum_scale, weight_scale  # powers of two that turn them into fixed point
    int count_bits


cdef int view_bins(Binned* binned, object bins, list keep) except -1
cdef Gradients fixed_point(const float* pairs, const double* weights, Py_ssize_t n, double sum_bound,
                           double weight_bound) noexcept nogil
cdef void gather_bins(const Gradients* gradients, const int32_t* rows, Py_ssize_t count, Bin* out) noexcept nogil
cdef void clear_group(const Binned* binned, Py_ssize_t group, Bin* histogram) noexcept nogil
cdef void fill_group(const Binned* binned, Py_ssize_t group, const int32_t* rows, const Bin* gathered, Py_ssize_t count,
                     Bin* histogram) noexcept nogil
cdef void fill_block(const Binned* binned, const Gradients* gradients, const int32_t* rows, Py_ssize_t count,
                     Bin* gathered, Bin* histogram) noexcept nogil
cdef void finish_feature(const Binned* binned, Py_ssize_t j, Bin* histogram, const Bin* others, Py_ssize_t n_others,
                         Bin* parent) noexcept nogil


cdef inline Py_ssize_t group_start(const Binned* binned, Py_ssize_t group) noexcept nogil:
    """Where a group's features start in `features`."""
    cdef Py_ssize_t wide = group - (binned.n_groups - binned.n_wide)
    return group * GROUP if wide < 0 else binned.n_narrow + wide
