from fastml._compiled.enums cimport Family, Link


cdef struct Loss:
    Family family
    Link link
    double shape  # Tweedie's power, or the width over which the hinge is rounded
    bint expected  # give Fisher's curvature even where the loss's own is positive


cdef double apply_loss(Loss loss, Py_ssize_t count, double* scores, const double* y, const double* weights,
                       double* curvatures) noexcept nogil
