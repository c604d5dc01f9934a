from fastml._compiled.norms cimport Norm, add_gap
from fastml._compiled.simd cimport Vec, lanes, less_bits, load, maximum, minimum, splat, store

cdef enum:
    LEAF = 16
    FAN = 8
    MOST_LEVELS = 24


cdef struct Tree:
    const double* leaves
    const double* boxes
    Py_ssize_t d, levels
    Py_ssize_t starts[MOST_LEVELS]  # of each level's nodes, and then the end of the last
    double power


cdef inline double* lane_of(const Tree* tree, Py_ssize_t level, Py_ssize_t child) noexcept nogil:
    return <double*>tree.boxes + (tree.starts[level] + child // FAN) * (2 * tree.d + 1) * FAN + child % FAN


cdef inline unsigned measure_leaf(Norm norm, const Tree* tree, const double* leaf, const double* query, double limit,
                                  double* distances) noexcept nogil:
    """Write the reduced distances to the leaf's rows, and return a bit for each that is within the limit."""
    cdef Vec[double] sums[LEAF]
    cdef Py_ssize_t j, v, step = lanes(query)
    cdef unsigned beyond = 0
    for v in range(LEAF // step):
        sums[v] = splat(0.0)
    for j in range(tree.d):
        for v in range(LEAF // step):
            sums[v] = add_gap(norm, tree.power, sums[v], load(leaf + j * LEAF + v * step) - splat(<double>query[j]))
    for v in range(LEAF // step):
        store(distances + v * step, sums[v])
        beyond |= less_bits(splat(limit), sums[v]) << (v * step)
    return ~beyond & ((1 << LEAF) - 1)


cdef inline void measure_boxes(Norm norm, const Tree* tree, const double* box, const double* query,
                               double* bounds) noexcept nogil:
    """The least reduced distance to each child of a node."""
    cdef Vec[double] sums, value, inside
    cdef Py_ssize_t j, v, d = tree.d, step = lanes(query)
    for v in range(FAN // step):
        sums = splat(0.0)
        for j in range(d):
            value = splat(<double>query[j])
            inside = maximum(load(box + j * FAN + v * step), minimum(load(box + (d + j) * FAN + v * step), value))
            sums = add_gap(norm, tree.power, sums, inside - value)
        store(bounds + v * step, sums)


cdef Tree view_tree(const double[:, :, ::1] leaves, const double[:, :, ::1] boxes, Py_ssize_t d, double power) except *
