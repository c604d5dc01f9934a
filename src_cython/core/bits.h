// Operations on 64-bit words, for the kernels that walk trees.
#pragma once
#include "simd.h"

// `bits & mask` in the lanes where a < b, and `bits` in the others.
SIMD Vec<int64_t> mask_if_less(Vec<int64_t> a, Vec<int64_t> b, Vec<int64_t> bits, Vec<int64_t> mask) {
    return {a.raw < b.raw ? bits.raw & mask.raw : bits.raw};
}

SIMD int lowest_bit64(int64_t bits) { return __builtin_ctzll(bits); }

template <class To, class From> SIMD To same_bits(From from) {
    To to;
    std::memcpy(&to, &from, sizeof to);
    return to;
}
