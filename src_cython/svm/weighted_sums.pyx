"""For each row of a block, the weighted sum of its kernel values against the panel.

An RBF value is exp(-gamma |x|^2) exp(2 gamma x.y) exp(-gamma |y|^2). The last factor joins the weight, and the first
multiplies the finished sum, so a product goes straight to its exponential and no kernel value is stored.
"""

from cython cimport floating

from fastml._compiled.enums cimport Formula
from fastml._compiled.gram cimport BLOCK_ROWS, SPAN, Gram, evaluate, find_products, trusted_share
from fastml._compiled.simd cimport (
    LOG2_E,
    Vec,
    ceil_div,
    dot,
    lanes,
    load,
    load_first,
    power_of_two,
    splat,
    store,
    total,
)

cdef enum:
    FEW_ROWS = 24  # whose products wait in the first-level cache, beside the panel


cdef inline void scale_by_norms(const Gram* gram, const floating* norms, const floating* values, Py_ssize_t count,
                                floating* out) noexcept nogil:
    """out = values exp(-gamma norms), padded with zeros to whole vectors."""
    cdef Vec[floating] rate = splat(<floating>(-gram.kernel.gamma * LOG2_E))
    cdef Py_ssize_t j, at, filled, step = lanes(out)
    for j in range(ceil_div(count, step)):
        at = j * step
        filled = min(step, count - at)
        store(out + at, load_first(values + at, filled) * power_of_two(rate * load_first(norms + at, filled)))


cdef void absorb_norms(const Gram* gram, const floating* weights, floating* absorbed) noexcept nogil:
    """Prepare the weights of a new panel for `sum_block`."""
    if gram.kernel.formula == Formula.RBF:
        scale_by_norms(gram, <const floating*>gram.panel_norms, weights, gram.panel.count, absorbed)


cdef inline bint may_factorise(const Gram* gram, const floating* norms) noexcept nogil:
    """Whether every factor is moderate. The same bound lets `evaluate` trust a distance without a check."""
    cdef floating bound = gram.slack / trusted_share(norms) - gram.largest_norm
    cdef Py_ssize_t i, moderate = 0
    if gram.kernel.formula != Formula.RBF:
        return False
    for i in range(gram.block.count):
        moderate += norms[i] < bound
    return moderate == gram.block.count


cdef inline void add_exponentials(const floating* products, Py_ssize_t count, Py_ssize_t width, Vec[floating] rate,
                                  const floating* absorbed, Vec[floating]* partial) noexcept nogil:
    cdef Py_ssize_t i, j, step = lanes(products)
    cdef Vec[floating] terms
    for i in range(count):
        terms = splat(<floating>0)
        for j in range(ceil_div(width, step)):
            terms = terms + load(absorbed + j * step) * power_of_two(rate * load(products + i * SPAN + j * step))
        partial[i] = partial[i] + terms


cdef void sum_factorised(Gram* gram, const floating* absorbed, double* sums) noexcept nogil:
    cdef Vec[floating] partial[BLOCK_ROWS]
    cdef floating totals[BLOCK_ROWS]
    cdef floating* products = <floating*>gram.products
    cdef Vec[floating] rate = splat(<floating>(2 * gram.kernel.gamma * LOG2_E))
    cdef Py_ssize_t i, span, group, first, width, top, count
    for i in range(gram.block.count):
        partial[i] = splat(<floating>0)
    for span in range(ceil_div(gram.panel.count, SPAN)):
        first = span * SPAN
        width = min(<Py_ssize_t>SPAN, gram.panel.count - first)
        for group in range(ceil_div(gram.block.count, FEW_ROWS)):
            top = group * FEW_ROWS
            count = min(<Py_ssize_t>FEW_ROWS, gram.block.count - top)
            find_products(gram, top, count, first, width, products)
            if width == SPAN:  # a constant width unrolls
                add_exponentials(products, count, SPAN, rate, absorbed + first, &partial[top])
            else:
                add_exponentials(products, count, width, rate, absorbed + first, &partial[top])
    for i in range(gram.block.count):
        totals[i] = total(partial[i])
    scale_by_norms(gram, <const floating*>gram.block_norms, &totals[0], gram.block.count, &totals[0])
    for i in range(gram.block.count):
        sums[i] = totals[i]


cdef void sum_block(Gram* gram, const floating* weights, const floating* absorbed, double* sums) noexcept nogil:
    """sums = K[block, panel] weights."""
    cdef floating* values = <floating*>gram.values
    cdef Py_ssize_t i, span, width
    if may_factorise(gram, <const floating*>gram.block_norms):
        sum_factorised(gram, absorbed, sums)
        return
    for i in range(gram.block.count):
        sums[i] = 0
    for span in range(ceil_div(gram.panel.count, SPAN)):
        width = min(<Py_ssize_t>SPAN, gram.panel.count - span * SPAN)
        evaluate(gram, span * SPAN, width, values, SPAN)
        for i in range(gram.block.count):
            sums[i] += dot(values + i * SPAN, weights + span * SPAN, width)
