cdef struct Quadratic:
    # The cost is the quadratic with Hessian H and `first_gradient` at `anchor`, plus l1 . |w|, for w >= floor.
    const double* H  # with a stride of 0, only its diagonal, which is all that the functions below read
    Py_ssize_t n, stride
    const double* anchor
    const double* first_gradient
    const double* l1
    const double* floor  # each is 0 or minus infinity
    double* w
    double* gradient  # the quadratic's, at w


cdef struct Costs:
    double smooth, whole
    double resolved  # the least cost that the moments can tell at this w


cdef inline bint has_kink(const Quadratic* cost, Py_ssize_t j) noexcept nogil:
    return cost.l1[j] > 0 or cost.floor[j] == 0


cdef inline bint is_free(const Quadratic* cost, Py_ssize_t j) noexcept nogil:
    return cost.w[j] != 0 or not has_kink(cost, j)


cdef double left_to_gain(const Quadratic* cost, bint among_zeros) noexcept nogil
cdef Costs costs_of(const Quadratic* cost, double target_squares) noexcept nogil
cdef double gap_at(const double* w, const double* slopes, Py_ssize_t n, double smooth, double l1, double l2,
                   bint positive, const double* factors) noexcept nogil
