cdef enum Family:  # in the order of fastml.reference.glm.Family
    TWEEDIE
    BERNOULLI
    SQUARED_HINGE
    SMOOTH_HINGE
    MULTINOMIAL


cdef enum Link:  # in the order of fastml.reference.glm.Link
    IDENTITY
    LOG
    INVERSE
    LOGIT


cdef struct Loss:
    Family family
    Link link
    double shape  # Tweedie's power, or the width over which the hinge is rounded
    bint expected  # give Fisher's curvature even where the loss's own is positive


cdef double apply_loss(Loss loss, Py_ssize_t count, double* scores, const double* y, const double* weights,
                       double* curvatures) noexcept nogil
