from fastml._compiled.enums cimport Family, Link


cdef struct Loss:
    Family family
    Link link
    double shape  # Tweedie's power, the overdispersion, the pinball loss's quantile, or the smoothed hinge's width
    bint expected  # use the expected (Fisher) information even where the observed one is positive


cdef double apply_loss(Loss loss, Py_ssize_t count, double* scores, const double* y, const double* weights,
                       double* curvatures) noexcept nogil
cdef double apply_softmax(Py_ssize_t classes, Py_ssize_t count, double* scores, const double* y, const double* weights,
                          double* curvatures) noexcept nogil
