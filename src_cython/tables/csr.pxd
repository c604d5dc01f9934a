from libc.stdint cimport int32_t, int64_t

ctypedef fused index:  # of a SciPy sparse matrix
    int32_t
    int64_t
