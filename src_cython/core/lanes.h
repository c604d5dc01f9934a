// What growing a tree needs across the lanes of a vector: sorting, running sums and histogram bins.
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

// ---- pairs of 64-bit numbers, which one instruction loads or adds

template <class T, size_t... I> SIMD void unzip(Vec<T> a, Vec<T> b, Vec<T>* even, Vec<T>* odd, std::index_sequence<I...>) {
    even->raw = SHUFFLE(a.raw, b.raw, (2 * I)...);
    odd->raw = SHUFFLE(a.raw, b.raw, (2 * I + 1)...);
}

// Lane i of `first` and of `second` get the two halves of pair i.
SIMD void load_pairs(const double* pairs, Vec<double>* first, Vec<double>* second) {
    unzip(load(pairs), load(pairs + Vec<double>::LANES), first, second, Vec<double>::Lanes{});
}

template <int HALF, class T, size_t... I> SIMD Vec<T> zip(Vec<T> a, Vec<T> b, std::index_sequence<I...>) {
    return {SHUFFLE(a.raw, b.raw, ((HALF * sizeof...(I) + I) / 2 + I % 2 * sizeof...(I))...)};
}

SIMD void store_pairs(double* pairs, Vec<double> first, Vec<double> second) {
    store(pairs, zip<0>(first, second, Vec<double>::Lanes{}));
    store(pairs + Vec<double>::LANES, zip<1>(first, second, Vec<double>::Lanes{}));
}

// A histogram's bin in fixed point: a sum, and a weight whose low bits are a count.
struct Bin {
    Pair raw;
    SIMD Bin operator+(Bin other) const { return {raw + other.raw}; }
    SIMD Bin operator-(Bin other) const { return {raw - other.raw}; }
};

SIMD Bin make_bin(int64_t sum, int64_t packed) { return {Pair{sum, packed}}; }
SIMD int64_t bin_sum(Bin bin) { return bin.raw[0]; }
SIMD int64_t bin_packed(Bin bin) { return bin.raw[1]; }

// One row's bin: pair[0] * scales[0] and pair[1] * scales[1], cut to integers, with a count of 1 in the low `bits`.
SIMD Bin quantise(const float* pair, double sum_scale, double weight_scale, int bits) {
    return {truncate_pair(pair, sum_scale, weight_scale, bits) + Pair{0, 1}};
}

// A vector's worth of bins, each plus `extra`, as doubles.
SIMD void unpack_bins(const Bin* bins, Bin extra, int bits, Vec<double>* sums, Vec<double>* weights, Vec<double>* counts) {
    using V = Vec<double>;
    V first, second;
    load_pairs((const double*)bins, &first, &second);
    auto packed = (V::Ints)second.raw + bin_packed(extra);
    sums->raw = __builtin_convertvector((V::Ints)first.raw + bin_sum(extra), V::Raw);
    weights->raw = __builtin_convertvector((V::Ints)((V::Bits)packed >> bits), V::Raw);
    counts->raw = __builtin_convertvector(packed & ((int64_t(1) << bits) - 1), V::Raw);
}
