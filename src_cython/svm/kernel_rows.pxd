from cython cimport floating

from fastml._compiled.dual cimport Variables
from fastml._compiled.gram cimport Gram
from fastml._compiled.pair_table cimport PairTable
from fastml._compiled.runtime cimport Arena, InterruptCheck


cdef enum:
    GROUP = 32  # cached rows summed before the sum moves to float64; a cache must hold at least this many


cdef struct KernelRows:
    # Rows of one problem's kernel matrix, with a cache of those that have been computed against `columns`.
    Gram* grams
    int threads
    double entry_cycles
    void* absorbed  # scratch: (threads, a panel's capacity)
    PairTable table
    double* table_sums  # scratch: one for each row of the table
    void* room  # for the cache, or NULL
    void* cache  # NULL while rows are recomputed, or read from the table
    Py_ssize_t cache_length  # in values
    Variables columns
    Py_ssize_t stride, slots, hand, clock
    Py_ssize_t* position  # of each variable among the columns
    Py_ssize_t* slot_of  # each variable, or -1
    Py_ssize_t* owner  # of each slot, or -1
    Py_ssize_t* last_used  # for each slot
    Py_ssize_t* missing  # scratch: places in a request that are not cached
    Py_ssize_t* missing_rows


cdef int make_kernel_rows(KernelRows* source, Gram* grams, PairTable table, int threads, Py_ssize_t n,
                          Py_ssize_t request, Py_ssize_t cache_length, const floating* like, Arena arena) except -1
cdef bint would_shorten(const KernelRows* source, Py_ssize_t columns) noexcept nogil
cdef void set_columns(KernelRows* source, Variables columns, Py_ssize_t n) noexcept nogil
cdef void square_block(KernelRows* source, Variables members, Py_ssize_t known, floating* block, Py_ssize_t stride,
                       InterruptCheck interrupt) noexcept nogil
cdef void add_fresh_rows(KernelRows* source, Variables moved, const floating* steps, Variables columns,
                         double* gradient, InterruptCheck interrupt) noexcept nogil
cdef Py_ssize_t spare_lanes(const KernelRows* source, Variables wanted, const floating* like) noexcept nogil
cdef void cache_rows(KernelRows* source, Variables batch, const floating* like, InterruptCheck interrupt) noexcept nogil
cdef void add_rows(KernelRows* source, Variables moved, const floating* steps, double* gradient,
                   InterruptCheck interrupt) noexcept nogil
