// What growing a tree needs across the lanes of a vector: sorting, running sums, pairs and compression.
// lanes.pxd shows it to Cython.
#pragma once
#include "simd.h"

// ---- Batcher's bitonic network

// Lanes i and i ^ PARTNER trade values so that the lower lane, which lacks the bit TOP, has the lesser.
template <int PARTNER, int TOP, class T, size_t... I> SIMD Vec<T> exchange(Vec<T> v, std::index_sequence<I...>) {
    Vec<T> other{SHUFFLE(v.raw, v.raw, (I ^ PARTNER)...)};
    return {SHUFFLE(minimum(v, other).raw, maximum(v, other).raw, (I & TOP ? I + Vec<T>::LANES : I)...)};
}

template <int STEP, class T> SIMD Vec<T> merge_runs(Vec<T> v) {
    if constexpr (STEP == 0) return v;
    else return merge_runs<STEP / 2>(exchange<STEP, STEP>(v, typename Vec<T>::Lanes{}));
}

template <int SIZE, class T> SIMD Vec<T> sort_runs(Vec<T> v) {
    if constexpr (SIZE == 1) return v;
    else return merge_runs<SIZE / 4>(exchange<SIZE - 1, SIZE / 2>(sort_runs<SIZE / 2>(v), typename Vec<T>::Lanes{}));
}

template <class T> SIMD Vec<T> sort_lanes(Vec<T> v) { return sort_runs<Vec<T>::LANES>(v); }
// Sorts lanes that rise and then fall, or any rotation of such.
template <class T> SIMD Vec<T> merge_lanes(Vec<T> v) { return merge_runs<Vec<T>::LANES / 2>(v); }

template <class T, size_t... I> SIMD Vec<T> reverse_lanes(Vec<T> v, std::index_sequence<I...>) {
    return {SHUFFLE(v.raw, v.raw, (Vec<T>::LANES - 1 - I)...)};
}
template <class T> SIMD Vec<T> reverse_lanes(Vec<T> v) { return reverse_lanes(v, typename Vec<T>::Lanes{}); }

// ---- running sums

template <int STEP, class T, size_t... I> SIMD Vec<T> add_earlier(Vec<T> v, std::index_sequence<I...> each) {
    if constexpr (STEP == Vec<T>::LANES) return v;
    else return add_earlier<2 * STEP>(v + Vec<T>{SHUFFLE(Vec<T>{}.raw, v.raw, (Vec<T>::LANES + I - STEP)...)}, each);
}

// Each lane plus those before it, on top of `carried`, which then grows by all of them.
template <class T> SIMD Vec<T> running_sum(Vec<T> v, Vec<T>* carried) {
    Vec<T> sums = add_earlier<1>(v, typename Vec<T>::Lanes{}), before = *carried;
    *carried = before + splat(sums.raw[Vec<T>::LANES - 1]);
    return before + sums;
}

template <class T> SIMD Vec<T> if_equal(Vec<T> a, Vec<T> b, Vec<T> yes, Vec<T> no) {
    return {a.raw == b.raw ? yes.raw : no.raw};
}

// A vector of doubles from as many integers.
SIMD Vec<double> load_integers(const int32_t* from) {
#if defined(__AVX512F__)
    return {_mm512_maskz_cvtepi32_pd(0xff, _mm256_loadu_si256((const __m256i*)from))};
#else
    Vec<double> v;
    for (int i = 0; i < Vec<double>::LANES; i++) v.raw[i] = from[i];
    return v;
#endif
}

// ---- pairs of 64-bit numbers, which one instruction loads or adds

template <class T, size_t... I> SIMD void unzip(Vec<T> a, Vec<T> b, Vec<T>* even, Vec<T>* odd, std::index_sequence<I...>) {
    even->raw = SHUFFLE(a.raw, b.raw, (2 * I)...);
    odd->raw = SHUFFLE(a.raw, b.raw, (2 * I + 1)...);
}

// Lane i of `first` and of `second` get the two halves of pair index[i].
SIMD void gather_pairs(const double* pairs, const int32_t* index, Vec<double>* first, Vec<double>* second) {
#if defined(__AVX512F__)  // half as many loads as two gather instructions make
    __m512d halves[2];
    for (int h = 0; h < 2; h++) {
        auto at = [&](int i) { return _mm_loadu_pd(pairs + 2 * std::ptrdiff_t(index[2 * i + h])); };
        halves[h] = _mm512_maskz_broadcast_f64x2(0xff, at(0));
        for (int i = 1; i < 4; i++) halves[h] = _mm512_mask_broadcast_f64x2(halves[h], 3 << 2 * i, at(i));
    }
    first->raw = _mm512_maskz_unpacklo_pd(0xff, halves[0], halves[1]);
    second->raw = _mm512_maskz_unpackhi_pd(0xff, halves[0], halves[1]);
#else
    for (int i = 0; i < Vec<double>::LANES; i++) {
        first->raw[i] = pairs[2 * std::ptrdiff_t(index[i])];
        second->raw[i] = pairs[2 * std::ptrdiff_t(index[i]) + 1];
    }
#endif
}

// A histogram's bin in fixed point: a sum, and a weight whose low bits are a count.
struct Bin {
    typedef int64_t Raw __attribute__((vector_size(16)));
    Raw raw;
    SIMD Bin operator+(Bin other) const { return {raw + other.raw}; }
    SIMD Bin operator-(Bin other) const { return {raw - other.raw}; }
};

SIMD Bin make_bin(int64_t sum, int64_t packed) { return {Bin::Raw{sum, packed}}; }
SIMD int64_t bin_sum(Bin bin) { return bin.raw[0]; }
SIMD int64_t bin_packed(Bin bin) { return bin.raw[1]; }

// One row's bin: pair[0] * scales[0] and pair[1] * scales[1], cut to integers, with a count of 1 in the low `bits`.
SIMD Bin quantise(const float* pair, double sum_scale, double weight_scale, int bits) {
#if defined(__AVX512F__)
    __m128d both = _mm_cvtps_pd((__m128)_mm_loadl_epi64((const __m128i*)pair)) * __m128d{sum_scale, weight_scale};
    return {(Bin::Raw)_mm_sllv_epi64(_mm_cvttpd_epi64(both), __m128i{0, bits}) + Bin::Raw{0, 1}};
#else
    return make_bin(int64_t(pair[0] * sum_scale), (int64_t(pair[1] * weight_scale) << bits) + 1);
#endif
}

// A vector's worth of bins, each plus `extra`, as doubles.
SIMD void unpack_bins(const Bin* bins, Bin extra, int bits, Vec<double>* sums, Vec<double>* weights, Vec<double>* counts) {
    using V = Vec<double>;
    V first, second;
    unzip(load((const double*)bins), load((const double*)bins + V::LANES), &first, &second, V::Lanes{});
    auto packed = (V::Ints)second.raw + bin_packed(extra);
    sums->raw = __builtin_convertvector((V::Ints)first.raw + bin_sum(extra), V::Raw);
    weights->raw = __builtin_convertvector((V::Ints)((V::Bits)packed >> bits), V::Raw);
    counts->raw = __builtin_convertvector(packed & ((int64_t(1) << bits) - 1), V::Raw);
}

// ---- compression

// Of `count` rows, at most 64, write to `left` those whose side is 1 and to `right` the others; return how
// many went left. All loads come first, since a processor may let none pass a store whose address it lacks.
SIMD std::ptrdiff_t deal_rows(const int32_t* rows, const uint8_t* sides, std::ptrdiff_t count, int32_t* left, int32_t* right) {
#if defined(__AVX512F__)
    constexpr int VECTORS = 4;
    uint64_t present = count == 64 ? ~uint64_t(0) : (uint64_t(1) << count) - 1;
    __m512i flags = _mm512_maskz_loadu_epi8(present, sides), values[VECTORS];
    uint64_t chosen = _mm512_test_epi8_mask(flags, flags);
    for (int v = 0; v < VECTORS; v++) values[v] = _mm512_maskz_loadu_epi32(present >> 16 * v, rows + 16 * v);
    auto append = [](int32_t*& to, uint16_t bits, __m512i from) {
        _mm512_mask_storeu_epi32(to, (1u << __builtin_popcount(bits)) - 1, _mm512_maskz_compress_epi32(bits, from));
        to += __builtin_popcount(bits);
    };
    for (int v = 0; v < VECTORS; v++) {
        append(left, chosen >> 16 * v, values[v]);
        append(right, (present & ~chosen) >> 16 * v, values[v]);
    }
    return __builtin_popcountll(chosen);
#else
    std::ptrdiff_t lefts = 0;
    for (std::ptrdiff_t i = 0; i < count; i++) {
        int32_t* places[2] = {right + (i - lefts), left + lefts};
        *places[sides[i]] = rows[i];
        lefts += sides[i];
    }
    return lefts;
#endif
}
