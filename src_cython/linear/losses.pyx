"""The value, slope and curvature of a loss, for a block of linear predictors. A loss knows nothing of X."""

from libc.math cimport INFINITY

from fastml._compiled.enums cimport Family, Link
from fastml._compiled.lanes cimport if_equal
from fastml._compiled.simd cimport (
    Vec,
    absolute,
    ceil_div,
    exponential,
    if_less,
    lanes,
    load_first,
    logarithm,
    maximum,
    minimum,
    splat,
    store_first,
    total,
)

ctypedef Vec[double] Doubles


cdef struct Terms:
    Doubles value, slope, curvature


cdef inline void bernoulli(Doubles z, Doubles y, Terms* out) noexcept nogil:
    """The logistic loss, from exp(-|z|), which cannot overflow."""
    cdef Doubles zero = splat(0.0), one = splat(1.0), odds = exponential(zero - absolute(z))
    cdef Doubles likelier = one / (one + odds), rarer = odds * likelier
    out.value = maximum(zero, z) - y * z + logarithm(one + odds)
    out.slope = if_less(z, zero, rarer - y, (one - y) - rarer)
    out.curvature = likelier * rarer


cdef inline void hinge(Loss loss, Doubles z, Doubles y, Terms* out) noexcept nogil:
    """The squared hinge, or the smoothed hinge, which is quadratic within `loss.shape` of the margin."""
    cdef Doubles zero = splat(0.0), one = splat(1.0), sign = y + y - one, gap = maximum(zero, one - sign * z)
    cdef Doubles width = splat(loss.shape), share
    if loss.family == Family.SQUARED_HINGE:
        out.value = gap * gap
        out.slope = splat(-2.0) * sign * gap
        out.curvature = if_less(zero, gap, splat(2.0), zero)
    else:
        share = minimum(one, gap / width)
        out.value = share * (gap - splat(0.5) * width * share)
        out.slope = zero - sign * share
        out.curvature = if_less(zero, gap, if_less(share, one, one / width, zero), zero)


cdef inline void pinball(Loss loss, Doubles z, Doubles y, Terms* out) noexcept nogil:
    """The loss that the quantile `loss.shape` minimises. It has no curvature, so 1 stands in."""
    out.slope = if_less(y, z, splat(1 - loss.shape), splat(-loss.shape))
    out.value = out.slope * (z - y)
    out.curvature = splat(1.0)


cdef inline void tweedie(Loss loss, Doubles z, Doubles y, Terms* out) noexcept nogil:
    """Half the deviance, where the variance is the mean to the power p."""
    cdef double p = loss.shape
    cdef Doubles zero = splat(0.0), one = splat(1.0), mean = z, rate = one  # the mean's slope in z
    if loss.link == Link.LOG:
        mean = rate = exponential(z)
    elif loss.link == Link.INVERSE:
        mean = one / z
        rate = zero - mean * mean
    if p == 0:
        out.value = splat(0.5) * (mean - y) * (mean - y)
        out.slope = (mean - y) * rate
        out.curvature = rate * rate
        return

    cdef Doubles log_mean = z if loss.link == Link.LOG else logarithm(absolute(mean))
    cdef Doubles log_y = logarithm(if_less(zero, y, y, one))
    cdef Doubles scaled = one if p == 1 else exponential(splat(1 - p) * log_mean)  # mean ** (1 - p)
    cdef Doubles relative = one if loss.link == Link.LOG else rate / mean
    if p == 1:
        out.value = y * (log_y - log_mean) - y + mean
    elif p == 2:
        out.value = log_mean - log_y + y * scaled - one
    else:
        out.value = (if_less(zero, y, exponential(splat(2 - p) * log_y), zero) * splat(1 / ((1 - p) * (2 - p)))
                     + scaled * (mean * splat(1 / (2 - p)) - y * splat(1 / (1 - p))))
    if loss.link != Link.LOG:
        out.value = if_less(zero, mean, out.value, splat(<double>INFINITY))
    out.slope = (mean - y) * scaled * relative
    if loss.link == Link.LOG and 1 <= p <= 2 and not loss.expected:
        out.curvature = scaled * (splat(2 - p) * mean + splat(p - 1) * y)
    else:
        out.curvature = scaled * mean * relative * relative


cdef inline void negative_binomial(Loss loss, Doubles z, Doubles y, Terms* out) noexcept nogil:
    """Half the deviance under the log link, where the variance is mean + a mean^2 for a = `loss.shape` > 0."""
    cdef Doubles zero = splat(0.0), one = splat(1.0), a = splat(loss.shape), mean = exponential(z)
    cdef Doubles inverse = one / (one + a * mean), at_target = one + a * y
    cdef Doubles excess = a * (mean - y) / at_target, ratio = one + excess
    # What the ratio's rounding lost is put back, since a small a magnifies it.
    cdef Doubles log_ratio = logarithm(ratio) + (excess - (ratio - one)) / ratio
    out.value = y * (logarithm(if_less(zero, y, y, one)) - z) + (y + splat(1 / loss.shape)) * log_ratio
    out.value = if_less(mean, splat(<double>INFINITY), out.value, splat(<double>INFINITY))
    out.slope = (mean - y) * inverse
    out.curvature = mean * inverse
    if not loss.expected:
        out.curvature = out.curvature * at_target * inverse


cdef double apply_loss(Loss loss, Py_ssize_t count, double* scores, const double* y, const double* weights,
                       double* curvatures) noexcept nogil:
    """Replace the scores by the weighted slopes, write the weighted curvatures, and return the weighted loss."""
    cdef Py_ssize_t j, at, size, step = lanes(y)
    cdef Doubles zero = splat(0.0), sums = zero, z, target, weight
    cdef double[8] ones = [1, 1, 1, 1, 1, 1, 1, 1]
    cdef Terms terms
    for j in range(ceil_div(count, step)):
        at = j * step
        size = min(step, count - at)
        z = load_first(scores + at, size)
        target = load_first(y + at, size)
        weight = load_first(&ones[0], size) if weights == NULL else load_first(weights + at, size)
        if loss.family == Family.BERNOULLI:
            bernoulli(z, target, &terms)
        elif loss.family == Family.TWEEDIE:
            tweedie(loss, z, target, &terms)
        elif loss.family == Family.NEGATIVE_BINOMIAL:
            negative_binomial(loss, z, target, &terms)
        elif loss.family == Family.PINBALL:
            pinball(loss, z, target, &terms)
        else:
            hinge(loss, z, target, &terms)
        # A row without weight is absent, even where its loss overflows.
        sums = sums + if_less(zero, weight, weight * terms.value, zero)
        store_first(scores + at, if_less(zero, weight, weight * terms.slope, zero), size)
        store_first(curvatures + at, if_less(zero, weight, weight * terms.curvature, zero), size)
    return total(sums)


cdef double apply_softmax(Py_ssize_t classes, Py_ssize_t count, double* scores, const double* y, const double* weights,
                          double* curvatures) noexcept nogil:
    """`apply_loss` for the multinomial loss, on (classes, count) scores. The curvatures are the Hessian's diagonal."""
    cdef Py_ssize_t j, k, at, size, step = lanes(y)
    cdef Doubles zero = splat(0.0), one = splat(1.0), sums = zero, z, target, weight, highest, normaliser, own, share
    cdef double[8] ones = [1, 1, 1, 1, 1, 1, 1, 1]
    for j in range(ceil_div(count, step)):
        at = j * step
        size = min(step, count - at)
        target = load_first(y + at, size)
        weight = load_first(&ones[0], size) if weights == NULL else load_first(weights + at, size)
        highest = splat(<double>-INFINITY)
        normaliser = own = zero
        for k in range(classes):
            highest = maximum(highest, load_first(scores + k * count + at, size))
        for k in range(classes):
            z = load_first(scores + k * count + at, size) - highest
            own = if_equal(target, splat(<double>k), z, own)
            share = exponential(z)
            normaliser = normaliser + share
            store_first(scores + k * count + at, share, size)
        sums = sums + weight * (logarithm(normaliser) - own)
        for k in range(classes):
            share = load_first(scores + k * count + at, size) / normaliser
            store_first(scores + k * count + at, weight * if_equal(target, splat(<double>k), share - one, share), size)
            store_first(curvatures + k * count + at, weight * share * (one - share), size)
    return total(sums)
