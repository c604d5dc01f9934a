"""The operations of lanes.h, which says what each does."""

from libc.stdint cimport int32_t, int64_t, uint8_t

from fastml._compiled.simd cimport Vec


cdef extern from "lanes.h" nogil:
    Vec[T] sort_lanes[T](Vec[T])
    Vec[T] merge_lanes[T](Vec[T])
    Vec[T] reverse_lanes[T](Vec[T])
    Vec[T] running_sum[T](Vec[T], Vec[T]*)
    Vec[T] if_equal[T](Vec[T], Vec[T], Vec[T], Vec[T])
    Vec[double] load_integers(const int32_t*)
    void load_pairs(const double*, Vec[double]*, Vec[double]*)
    void store_pairs(double*, Vec[double], Vec[double])
    void gather_pairs(const double*, const int32_t*, Vec[double]*, Vec[double]*)

    cppclass Bin:
        Bin operator+(Bin)
        Bin operator-(Bin)

    Bin make_bin(int64_t, int64_t)
    int64_t bin_sum(Bin)
    int64_t bin_packed(Bin)
    Bin quantise(const float*, double, double, int)
    void unpack_bins(const Bin*, Bin, int, Vec[double]*, Vec[double]*, Vec[double]*)

    Py_ssize_t deal_rows(const int32_t*, const uint8_t*, Py_ssize_t, int32_t*, int32_t*)
