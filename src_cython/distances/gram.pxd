from cython cimport floating
from libc.stdint cimport int32_t

from fastml._compiled.enums cimport Formula
from fastml._compiled.rows cimport RowSubset, Rows
from fastml._compiled.runtime cimport Arena
from fastml._compiled.tile cimport Ahead


cdef struct Kernel:
    Formula formula
    double gamma, coef0, degree


cdef enum:
    BLOCK_ROWS = 48  # whole tiles of 6 or 8 rows, and whole vectors
    SPAN = 128  # columns evaluated at a time: BLOCK_ROWS of them in float32 fit the first-level cache


cdef struct Gram:
    # One thread's workspace for kernel values between a block of rows of X and a panel of rows of Y.
    Kernel kernel
    const Rows* X
    const Rows* Y
    const void* origin
    RowSubset block, panel
    Py_ssize_t capacity  # the most rows in a panel
    Py_ssize_t stride  # of the staged block
    void* staged
    void* block_norms
    void* packed  # dense: strips of (d, strip width); sparse: one row for each column that the panel uses
    void* panel_norms
    double largest_norm  # in the panel
    int32_t* slots  # sparse: the row of `packed` for each column; row 0 is all zero
    double slack  # an RBF value needs its distance only to within a small part of this
    void* products  # (BLOCK_ROWS, SPAN)
    void* values  # (BLOCK_ROWS, SPAN): for the caller, as a place to `evaluate` into
    Ahead* upcoming  # (BLOCK_ROWS,): rows of X that the products fetch meanwhile


cdef inline floating trusted_share(const floating* like) noexcept nogil:
    """The expansion is trusted while the distance is this share of |x|^2 + |y|^2: it loses 4 or 7 bits at worst."""
    return 1.0 / 16 if floating is float else 1.0 / 128


cdef Kernel read_kernel(object kernel) except *
cdef double entry_cycles(Kernel kernel, const Rows* X, const floating* like) noexcept nogil
cdef Gram* make_grams(int count, Kernel kernel, const Rows* X, const Rows* Y, const floating* origin,
                      Py_ssize_t wanted, Arena arena) except NULL
cdef void set_panel(Gram* gram, RowSubset panel, const floating* like) noexcept nogil
cdef void set_block(Gram* gram, RowSubset block, const floating* like) noexcept nogil
cdef void expect_block(Gram* gram, RowSubset block, const floating* like) noexcept nogil
cdef double direct_distance(const Gram* gram, Py_ssize_t x, Py_ssize_t y, const floating* like) noexcept nogil
cdef void finish_products(const Kernel* kernel, Py_ssize_t width, floating* products, floating* out) noexcept nogil
cdef void find_products(const Gram* gram, Py_ssize_t top, Py_ssize_t count, Py_ssize_t first, Py_ssize_t width,
                        floating* products) noexcept nogil
cdef void evaluate(Gram* gram, Py_ssize_t first, Py_ssize_t width, floating* out, Py_ssize_t stride) noexcept nogil
cdef void evaluate_row(Gram* gram, Py_ssize_t x, RowSubset columns, floating* out) noexcept nogil
