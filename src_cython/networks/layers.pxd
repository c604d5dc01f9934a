from cython cimport floating
from libc.stdint cimport uint32_t

from fastml._compiled.enums cimport Activation
from fastml._compiled.rows cimport RowSubset, Rows
from fastml._compiled.runtime cimport Arena
from fastml._compiled.tile cimport Ahead


cdef struct Layer:
    # Layer 0 is the input. Every row of activations ends in a 1, which meets the next layer's row of biases.
    Py_ssize_t size, stride
    const Layer* below
    void* activations  # (rows, stride)
    void* deltas  # (rows, stride): the loss's slope in the layer's inputs
    void* kept  # (rows, stride): dropout's factor for each unit
    Py_ssize_t offset  # of the weights into this layer, (previous size + 1, stride), in a padded parameter vector
    void* transposed  # (size, previous stride): those weights without the biases


cdef struct Network:
    Rows X
    Layer* layers
    Py_ssize_t depth  # the index of the output layer
    Py_ssize_t length  # of a padded parameter vector
    Activation hidden, output
    void* parameters
    # For training only:
    const void* Y  # (n, outputs), or (n, 1) class indices under softmax
    const double* weights
    double* losses  # for each row of the activations
    double dropout
    uint32_t seed


cdef int make_network(Network* net, X, architecture, const floating[::1] parameters, Py_ssize_t rows, bint training,
                      double dropout, Arena arena) except -1
cdef void pad_parameters(const Network* net, const floating* plain, floating* strided) noexcept nogil
cdef void unpad_parameters(const Network* net, const floating* strided, floating* plain) noexcept nogil
cdef void transpose_weights(const Network* net, Py_ssize_t layer, Py_ssize_t top, Py_ssize_t count,
                            const floating* like) noexcept nogil
cdef void weigh_inputs(const Network* net, RowSubset rows, Py_ssize_t top, Py_ssize_t first, Py_ssize_t stop,
                       floating* sums, Ahead* ahead) noexcept nogil
cdef void propagate_sums(const Network* net, RowSubset rows, Py_ssize_t top, const floating* like) noexcept nogil
cdef void propagate(const Network* net, RowSubset rows, Py_ssize_t top, const floating* like) noexcept nogil
cdef double apply_output(const Network* net, floating* row, const floating* target) noexcept nogil
cdef void backpropagate(const Network* net, RowSubset rows, Py_ssize_t top, const floating* like) noexcept nogil
