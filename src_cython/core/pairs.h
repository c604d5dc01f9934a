// Products of 16-bit integers, which lie two to a lane.
#pragma once
#include "simd.h"

// sums + a.low * b.low + a.high * b.high, with signed halves. Call it only if `has_byte_products`.
SIMD Vec<int32_t> add_pair_products(Vec<int32_t> sums, Vec<int32_t> a, Vec<int32_t> b) {
#if defined(__AVX512F__)  // the intrinsic cannot be inlined into a caller that is compiled without VNNI
    auto raw = sums.raw;
    asm("vpdpwssd %2, %1, %0" : "+v"(raw) : "v"(a.raw), "v"(b.raw));
    return {raw};
#else
    for (int i = 0; i < Vec<int32_t>::LANES; i++)
        sums.raw[i] += int16_t(a.raw[i]) * int16_t(b.raw[i]) + (a.raw[i] >> 16) * (b.raw[i] >> 16);
    return sums;
#endif
}

SIMD Vec<int32_t> absolute_pairs(Vec<int32_t> v) {
    typedef int16_t Halves __attribute__((vector_size(VECTOR_BYTES)));
    auto halves = (Halves)v.raw;
    return {(Vec<int32_t>::Raw)(halves < 0 ? -halves : halves)};
}

SIMD Vec<float> to_floats(Vec<int32_t> v) { return {__builtin_convertvector(v.raw, Vec<float>::Raw)}; }
