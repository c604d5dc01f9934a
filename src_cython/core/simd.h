// A vector as wide as the instruction set this file is compiled for (GCC and Clang vector extensions).
// Everything the kernels know about the hardware is here; simd.pxd shows it to Cython.
#pragma once
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>
#if defined(__x86_64__)
#include <immintrin.h>
#endif

#if defined(__AVX512F__)
#define NATIVE_BYTES 64
#elif defined(__AVX2__)
#define NATIVE_BYTES 32
#else
#define NATIVE_BYTES 16
#endif
#ifndef VECTOR_BYTES  // a test build asks for more than the hardware has, and the compiler splits each vector
#define VECTOR_BYTES NATIVE_BYTES
#endif

// The widest register tile, in vectors: six rows of it and its operands fill 32 or 16 registers.
#if VECTOR_BYTES == 64 || defined(__aarch64__)
#define TILE_VECTORS 4
#else
#define TILE_VECTORS 2
#endif

#define SIMD inline __attribute__((always_inline))

template <class T> struct Vec {
    static constexpr int LANES = VECTOR_BYTES / sizeof(T);
    static constexpr bool SINGLE = sizeof(T) == 4;
    using Int = std::conditional_t<SINGLE, int32_t, int64_t>;
    typedef T Raw __attribute__((vector_size(VECTOR_BYTES)));
    typedef Int Ints __attribute__((vector_size(VECTOR_BYTES)));
    typedef std::make_unsigned_t<Int> Bits __attribute__((vector_size(VECTOR_BYTES)));
    typedef T Unaligned __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(T))));
    using Lanes = std::make_index_sequence<LANES>;
    Raw raw;
    SIMD Vec operator+(Vec other) const { return {raw + other.raw}; }
    SIMD Vec operator-(Vec other) const { return {raw - other.raw}; }
    SIMD Vec operator*(Vec other) const { return {raw * other.raw}; }
    SIMD Vec operator/(Vec other) const { return {raw / other.raw}; }
};

// ---- memory

template <class T> constexpr std::ptrdiff_t lanes(const T*) { return Vec<T>::LANES; }
template <class T> SIMD Vec<T> splat(T x) { return {x - typename Vec<T>::Raw{}}; }
template <class T> SIMD Vec<T> load(const T* from) { return {*(const typename Vec<T>::Unaligned*)from}; }
template <class T> SIMD void store(T* to, Vec<T> v) { *(typename Vec<T>::Unaligned*)to = v.raw; }
SIMD void prefetch(const void* address) { __builtin_prefetch(address, 0, 2); }

template <class T, size_t... I> SIMD Vec<T> count_up(T start, std::index_sequence<I...>) {
    return {start + typename Vec<T>::Raw{T(I)...}};
}
// start, start + 1, start + 2, ...
template <class T> SIMD Vec<T> count_up(T start) { return count_up(start, typename Vec<T>::Lanes{}); }

// The first `count` lanes (0 to all) from memory and zeros after them; nothing beyond them is read.
template <class T> SIMD Vec<T> load_first(const T* from, std::ptrdiff_t count) {
#if defined(__AVX512F__)
    if constexpr (Vec<T>::SINGLE) return {_mm512_maskz_loadu_ps((1u << count) - 1, from)};
    else return {_mm512_maskz_loadu_pd((1u << count) - 1, from)};
#elif defined(__AVX2__) && VECTOR_BYTES == 32
    __m256i mask = (__m256i)(count_up(T(0)).raw < T(int(count)));
    if constexpr (Vec<T>::SINGLE) return {_mm256_maskload_ps(from, mask)};
    else return {_mm256_maskload_pd(from, mask)};
#else
    Vec<T> v{};
    for (int i = 0; i < Vec<T>::LANES; i++) v.raw[i] = i < count ? from[i] : 0;
    return v;
#endif
}

template <class T> SIMD void store_first(T* to, Vec<T> v, std::ptrdiff_t count) {
#if defined(__AVX512F__)
    if constexpr (Vec<T>::SINGLE) _mm512_mask_storeu_ps(to, (1u << count) - 1, v.raw);
    else _mm512_mask_storeu_pd(to, (1u << count) - 1, v.raw);
#else
    for (int i = 0; i < Vec<T>::LANES; i++)
        if (i < count) to[i] = v.raw[i];
#endif
}

// One vector of doubles from memory of either precision.
template <class T> SIMD Vec<double> load_double(const T* from) {
    typedef T Narrow __attribute__((vector_size(Vec<double>::LANES * sizeof(T)), aligned(sizeof(T))));
#if defined(__AVX512F__)  // GCC converts the generic form in two halves
    if constexpr (Vec<T>::SINGLE) return {_mm512_maskz_cvtps_pd(0xff, *(const Narrow*)from)};
#endif
    return {__builtin_convertvector(*(const Narrow*)from, Vec<double>::Raw)};
}

// One vector, of the precision of `like`, from 32-bit integers.
template <class T> SIMD Vec<T> load_integers(const int32_t* from, const T* /* like */) {
    typedef int32_t Words __attribute__((vector_size(Vec<T>::LANES * 4), aligned(4)));
#if defined(__AVX512F__)  // GCC converts the generic form in two halves
    if constexpr (!Vec<T>::SINGLE) return {_mm512_maskz_cvtepi32_pd(0xff, (__m256i) * (const Words*)from)};
#endif
    return {__builtin_convertvector(*(const Words*)from, typename Vec<T>::Raw)};
}

// Lanes that hold whole numbers, to integers of at most 32 bits. Those that are narrower keep the low bits.
template <class I, class T> SIMD void store_integers(I* to, Vec<T> v) {
    typedef int32_t Words __attribute__((vector_size(Vec<T>::LANES * 4)));
    typedef I Narrow __attribute__((vector_size(Vec<T>::LANES * sizeof(I)), aligned(sizeof(I))));
    *(Narrow*)to = __builtin_convertvector(__builtin_convertvector(v.raw, Words), Narrow);
}

// ---- comparisons

template <class T> SIMD Vec<T> if_less(Vec<T> a, Vec<T> b, Vec<T> yes, Vec<T> no) {
    return {a.raw < b.raw ? yes.raw : no.raw};
}

// Both give `b` when either is NaN, as the x86 instructions do.
template <class T> SIMD Vec<T> minimum(Vec<T> a, Vec<T> b) {
#if defined(__AVX512F__)
    if constexpr (Vec<T>::SINGLE) return {_mm512_maskz_min_ps(0xffff, a.raw, b.raw)};
    else return {_mm512_maskz_min_pd(0xff, a.raw, b.raw)};
#elif defined(__AVX2__) && VECTOR_BYTES == 32
    if constexpr (Vec<T>::SINGLE) return {_mm256_min_ps(a.raw, b.raw)};
    else return {_mm256_min_pd(a.raw, b.raw)};
#else
    return if_less(a, b, a, b);
#endif
}

template <class T> SIMD Vec<T> maximum(Vec<T> a, Vec<T> b) {
#if defined(__AVX512F__)
    if constexpr (Vec<T>::SINGLE) return {_mm512_maskz_max_ps(0xffff, a.raw, b.raw)};
    else return {_mm512_maskz_max_pd(0xff, a.raw, b.raw)};
#elif defined(__AVX2__) && VECTOR_BYTES == 32
    if constexpr (Vec<T>::SINGLE) return {_mm256_max_ps(a.raw, b.raw)};
    else return {_mm256_max_pd(a.raw, b.raw)};
#else
    return if_less(b, a, a, b);
#endif
}

// Bit i is set where lane i of `a` is less than lane i of `b`.
template <class T> SIMD unsigned less_bits(Vec<T> a, Vec<T> b) {
#if defined(__AVX512F__)
    if constexpr (Vec<T>::SINGLE) return _mm512_cmp_ps_mask(a.raw, b.raw, _CMP_LT_OQ);
    else return _mm512_cmp_pd_mask(a.raw, b.raw, _CMP_LT_OQ);
#elif defined(__AVX2__) && VECTOR_BYTES == 32
    if constexpr (Vec<T>::SINGLE) return _mm256_movemask_ps((__m256)(a.raw < b.raw));
    else return _mm256_movemask_pd((__m256d)(a.raw < b.raw));
#else
    unsigned bits = 0;
    for (int i = 0; i < Vec<T>::LANES; i++) bits |= unsigned(a.raw[i] < b.raw[i]) << i;
    return bits;
#endif
}

// Bit i is set where a[i] differs from b[i], for 16 labels.
SIMD unsigned differing_bits(const int32_t* a, const int32_t* b) {
#if defined(__AVX512F__)
    return _mm512_cmpneq_epi32_mask(_mm512_loadu_si512(a), _mm512_loadu_si512(b));
#else
    unsigned bits = 0;
    if (std::memcmp(a, b, 16 * sizeof(int32_t)) != 0)
        for (int i = 0; i < 16; i++) bits |= unsigned(a[i] != b[i]) << i;
    return bits;
#endif
}

SIMD int lowest_bit(unsigned bits) { return __builtin_ctz(bits); }

// Write first + i for each set bit i of the low 16, and return how many. `out` needs room for 16 whatever the count.
SIMD std::ptrdiff_t list_bits(unsigned bits, std::ptrdiff_t first, std::ptrdiff_t* out) {
#if defined(__AVX512F__)  // without a branch for each bit
    __m512i places = _mm512_setr_epi64(0, 1, 2, 3, 4, 5, 6, 7) + first;
    _mm512_storeu_si512(out, _mm512_maskz_compress_epi64(bits, places));
    _mm512_storeu_si512(out + __builtin_popcount(bits & 0xff), _mm512_maskz_compress_epi64(bits >> 8, places + 8));
    return __builtin_popcount(bits);
#else
    std::ptrdiff_t count = 0;
    for (; bits; bits &= bits - 1) out[count++] = first + lowest_bit(bits);
    return count;
#endif
}

// ---- across the lanes

#if defined(__clang__)
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, typename Vec<T>::Ints{__VA_ARGS__})
#endif

template <int STEP, class T, class Merge, size_t... I>
SIMD T fold(Vec<T> v, Merge merge, std::index_sequence<I...> each) {
    if constexpr (STEP == 0) return v.raw[0];
    else return fold<STEP / 2>(merge(v, Vec<T>{SHUFFLE(v.raw, v.raw, (I ^ STEP)...)}), merge, each);
}
template <class T, class Merge> SIMD T fold(Vec<T> v, Merge merge) {
    return fold<Vec<T>::LANES / 2>(v, merge, typename Vec<T>::Lanes{});
}
template <class T> SIMD T total(Vec<T> v) { return fold(v, [](auto a, auto b) { return a + b; }); }
template <class T> SIMD T least(Vec<T> v) { return fold(v, [](auto a, auto b) { return minimum(a, b); }); }
template <class T> SIMD T greatest(Vec<T> v) { return fold(v, [](auto a, auto b) { return maximum(a, b); }); }

// Swap the off-diagonal STEP x STEP blocks, then those of half the size, down to single lanes.
template <int STEP, class T, size_t... I> SIMD void swap_blocks(Vec<T>* rows, std::index_sequence<I...> each) {
    if constexpr (STEP > 0) {
        constexpr int N = Vec<T>::LANES;
#pragma GCC unroll 16
        for (int i = 0; i < N; i++) {
            if (i & STEP) continue;
            auto a = rows[i].raw, b = rows[i + STEP].raw;
            rows[i].raw = SHUFFLE(a, b, (I & STEP ? N + I - STEP : I)...);
            rows[i + STEP].raw = SHUFFLE(a, b, (I & STEP ? N + I : I + STEP)...);
        }
        swap_blocks<STEP / 2>(rows, each);
    }
}
// Transpose, in place, as many vectors as one has lanes.
template <class T> SIMD void transpose(Vec<T>* rows) {
    swap_blocks<Vec<T>::LANES / 2>(rows, typename Vec<T>::Lanes{});
}

// ---- arithmetic

template <class T> SIMD Vec<T> absolute(Vec<T> v) {
    using V = Vec<T>;
    return {(typename V::Raw)((typename V::Ints)v.raw & std::numeric_limits<typename V::Int>::max())};
}

template <class T> SIMD Vec<T> square_root(Vec<T> v) {
    for (int i = 0; i < Vec<T>::LANES; i++)  // one instruction under -fno-math-errno
        v.raw[i] = Vec<T>::SINGLE ? __builtin_sqrtf(v.raw[i]) : __builtin_sqrt(v.raw[i]);
    return v;
}

// The square root of a positive, finite v, to within a rounding.
template <class T> SIMD Vec<T> positive_root(Vec<T> v) {
#if defined(__AVX512F__)  // two Newton steps on the estimate are quicker than the divider
    if constexpr (!Vec<T>::SINGLE) {
        auto estimate = _mm512_maskz_rsqrt14_pd(0xff, v.raw);
        auto root = v.raw * estimate, half = 0.5 * estimate;
        auto error = 0.5 - root * half;
        root += root * error;
        half += half * error;
        return {root + (v.raw - root * root) * half};
    }
#endif
    return square_root(v);
}

// 1 / v to at least 14 bits: enough to rank candidates.
template <class T> SIMD Vec<T> rough_reciprocal(Vec<T> v) {
#if defined(__AVX512F__)
    if constexpr (Vec<T>::SINGLE) return {_mm512_maskz_rcp14_ps(0xffff, v.raw)};
    else return {_mm512_maskz_rcp14_pd(0xff, v.raw)};
#else
    return {1 / v.raw};
#endif
}

// a / (sqrt(v) + floor) for v >= 0 and floor > 0, to a few units in the last place.
template <class T> SIMD Vec<T> over_root(Vec<T> a, Vec<T> v, Vec<T> floor) {
#if defined(__AVX512F__)  // a Newton step on each estimate is three times as fast as the divider
    if constexpr (Vec<T>::SINGLE) {
        auto r = _mm512_maskz_rsqrt14_ps(0xffff, maximum(splat(std::numeric_limits<T>::min()), v).raw);
        auto root = v.raw * r;
        auto divisor = root * (1.5f - 0.5f * r * root) + floor.raw;
        auto inverse = _mm512_maskz_rcp14_ps(0xffff, divisor);
        return {a.raw * inverse * (2 - divisor * inverse)};
    }
#endif
    return a / (square_root(v) + floor);
}

// a * b - product, exactly, where product is a * b rounded.
SIMD Vec<double> product_error(Vec<double> a, Vec<double> b, Vec<double> product) {
    for (int i = 0; i < Vec<double>::LANES; i++) a.raw[i] = __builtin_fma(a.raw[i], b.raw[i], -product.raw[i]);
    return a;
}

// The polynomial in x with these coefficients, the highest power's first.
template <class T, class... Rest> SIMD Vec<T> horner(Vec<T> x, double leading, Rest... rest) {
    Vec<T> value = splat(T(leading));
    ((value = value * x + splat(T(rest))), ...);
    return value;
}

// 2^t = scale * (1 + excess), where scale is a power of two: zero below the normal range, infinite above it.
// The polynomials are Chebyshev fits of (2^f - 1) / f on [-1/2, 1/2].
template <class T> SIMD void split_exp2(Vec<T> t, Vec<T>& scale, Vec<T>& excess) {
    using V = Vec<T>;
    constexpr int MANTISSA = std::numeric_limits<T>::digits - 1, BIAS = std::numeric_limits<T>::max_exponent - 1;
    constexpr T ROUNDER = T(3ll << (MANTISSA - 1)) + BIAS;  // adding it leaves round(t) + BIAS in the low bits
    auto clamped = minimum(splat(T(BIAS + 1)), maximum(splat(T(-BIAS)), t)).raw;
    auto shifted = clamped + ROUNDER;
    V f{clamped - (shifted - ROUNDER)};
    scale.raw = (typename V::Raw)((typename V::Bits)shifted << MANTISSA);
    if constexpr (V::SINGLE)
        excess = f * horner(f, 0.000154531629, 0.00133908634, 0.00961808256, 0.0555035711, 0.240226508, 0.693147188);
    else
        excess = f * horner(f, 4.4549605981865184e-10, 7.0725859492692237e-9, 1.0178062445845774e-7,
                            1.321544258792169e-6, 1.5252733829836118e-5, 0.0001540353044173605, 0.0013333558146416935,
                            0.0096181291076068885, 0.055504108664821594, 0.24022650695910098, 0.69314718055994531);
}

constexpr double LOG2_E = 1.4426950408889634;

template <class T> alignas(64) constexpr T SIXTEENTHS[16] = {  // 2^(i / 16)
    1.0, 1.0442737824274138, 1.0905077326652577, 1.1387886347566916, 1.189207115002721, 1.241857812073484,
    1.2968395546510096, 1.3542555469368927, 1.4142135623730951, 1.4768261459394993, 1.5422108254079407,
    1.6104903319492543, 1.681792830507429, 1.7562521603732995, 1.8340080864093424, 1.9152065613971474};

template <class T> SIMD Vec<T> power_of_two(Vec<T> t) {
#if defined(__AVX512F__)  // 2^floor(t), times a sixteenth from a table in a register, times a short polynomial
    constexpr int DOWN = _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC;
    auto rounder = splat(T(3ll << (std::numeric_limits<T>::digits - 6))).raw;  // leaves 16 t in the low bits
    if constexpr (Vec<T>::SINGLE) {
        auto index = (__m512i)_mm512_maskz_add_round_ps(0xffff, t.raw, rounder, DOWN);
        auto p = horner(Vec<T>{_mm512_reduce_ps(t.raw, 4 << 4 | DOWN)}, 0.0564146625, 0.240205107, 0.693147255, 1);
        auto step = _mm512_maskz_permutexvar_ps(0xffff, index, load(SIXTEENTHS<T>).raw);
        return {_mm512_maskz_scalef_ps(0xffff, step * p.raw, t.raw)};
    } else {
        auto index = (__m512i)_mm512_maskz_add_round_pd(0xff, t.raw, rounder, DOWN);
        auto p = horner(Vec<T>{_mm512_reduce_pd(t.raw, 4 << 4 | DOWN)}, 0.00015692444190046447, 0.0013331520045529265,
                        0.0096181357227408126, 0.055504108567842602, 0.24022650695962044, 0.69314718055994486, 1);
        auto step = _mm512_permutex2var_pd(load(SIXTEENTHS<T>).raw, index, load(SIXTEENTHS<T> + 8).raw);
        return {_mm512_maskz_scalef_pd(0xff, step * p.raw, t.raw)};
    }
#else
    Vec<T> scale, excess;
    split_exp2(t, scale, excess);
    return {scale.raw * (1 + excess.raw)};
#endif
}

template <class T> SIMD Vec<T> exponential(Vec<T> x) { return power_of_two(x * splat(T(LOG2_E))); }

template <class T> SIMD Vec<T> hyperbolic_tangent(Vec<T> x) {
    Vec<T> scale, excess;
    split_exp2(minimum(splat(T(20)), x) * splat(T(2 * LOG2_E)), scale, excess);  // tanh(20) rounds to 1
    auto expm1 = scale.raw * excess.raw + (scale.raw - 1);
    return {expm1 / (expm1 + 2)};
}

// Natural logarithm of positive normal numbers: v = 2^e m, and log m = 2 atanh((m - 1) / (m + 1)).
template <class T> SIMD Vec<T> logarithm(Vec<T> v) {
    using V = Vec<T>;
    constexpr int MANTISSA = std::numeric_limits<T>::digits - 1;
    auto bits = (typename V::Ints)v.raw;
    auto e = (bits - (typename V::Ints)splat(T(0.7071067811865476)).raw) >> MANTISSA;
    auto m = (typename V::Raw)((typename V::Bits)bits - ((typename V::Bits)e << MANTISSA));
    auto s = (m - 1) / (m + 1);
    typename V::Raw series{};
    for (int k = V::SINGLE ? 9 : 21; k > 0; k -= 2) series = series * (s * s) + T(2.0 / k);
    return {__builtin_convertvector(e, typename V::Raw) * T(1 / LOG2_E) + s * series + v.raw * 0};  // NaN stays NaN
}

// ---- conversions and gathers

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

typedef int64_t Pair __attribute__((vector_size(16)));

// Two floats, each scaled and cut to an integer; the second is then shifted left by `bits`.
SIMD Pair truncate_pair(const float* pair, double first_scale, double second_scale, int bits) {
#if defined(__AVX512F__)
    __m128d both = _mm_cvtps_pd((__m128)_mm_loadl_epi64((const __m128i*)pair)) * __m128d{first_scale, second_scale};
    return (Pair)_mm_sllv_epi64(_mm_cvttpd_epi64(both), __m128i{0, bits});
#else
    return Pair{int64_t(pair[0] * first_scale), int64_t(pair[1] * second_scale) << bits};
#endif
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

// ---- products of bytes

#define BYTE_TILE_ROWS 6

// Whether `byte_tile` runs four times as fast as float32 here. Not every processor with AVX-512 has VNNI.
SIMD bool has_byte_products() {
#if defined(__AVX512F__)
    return __builtin_cpu_supports("avx512vnni");
#else
    return false;
#endif
}

// C[i, j] = starts[i] + the product of row i of A and column j of B, for as many columns as a register tile of T has.
// A row of A is `words` groups of four bytes, and B is (words, columns, 4). Call it only if `has_byte_products`.
template <class T>
#if defined(__AVX512F__)
__attribute__((target("avx512vnni")))
#endif
void byte_tile(const int8_t* A, const int32_t* starts, const uint8_t* B, std::ptrdiff_t words, int32_t* C,
               const T* /* like */) {
    constexpr int ROWS = BYTE_TILE_ROWS, COLUMNS = TILE_VECTORS * Vec<T>::LANES;
#if defined(__AVX512F__)
    constexpr int VECTORS = COLUMNS / 16;
    __v16si sums[ROWS * VECTORS];  // as __m512i, GCC would copy each one at every step
#pragma GCC unroll 24
    for (int at = 0; at < ROWS * VECTORS; at++) sums[at] = (__v16si)_mm512_set1_epi32(starts[at / VECTORS]);
    const int8_t* end = A + 4 * words;
    do {
#pragma GCC unroll 24
        for (int at = 0; at < ROWS * VECTORS; at++) {
            int32_t left;
            std::memcpy(&left, A + at / VECTORS * 4 * words, 4);
            __m512i right = _mm512_loadu_si512(B + at % VECTORS * 64);
            sums[at] = (__v16si)_mm512_dpbusd_epi32((__m512i)sums[at], right, _mm512_set1_epi32(left));
        }
        A += 4;
        B += 4 * COLUMNS;
    } while (A != end);
#pragma GCC unroll 24
    for (int at = 0; at < ROWS * VECTORS; at++) _mm512_storeu_si512(C + 16 * at, (__m512i)sums[at]);
#else
    for (int i = 0; i < ROWS; i++)
        for (int j = 0; j < COLUMNS; j++) {
            int32_t sum = starts[i];
            for (std::ptrdiff_t at = 0; at < 4 * words; at++)
                sum += A[4 * words * i + at] * B[4 * (at / 4 * COLUMNS + j) + at % 4];
            C[i * COLUMNS + j] = sum;
        }
#endif
}

// ---- products of 16-bit integers, which lie two to a lane

// sums + a.low * b.low + a.high * b.high, with signed halves.
SIMD Vec<int32_t> add_pair_products(Vec<int32_t> sums, Vec<int32_t> a, Vec<int32_t> b) {
#if defined(__AVX512F__)
    return {sums.raw + (Vec<int32_t>::Raw)_mm512_madd_epi16((__m512i)a.raw, (__m512i)b.raw)};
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

// ---- denormals, which cost an x86 processor about a hundred cycles each

SIMD unsigned flush_denormals() {
#if defined(__x86_64__)
    unsigned previous = _mm_getcsr();
    _mm_setcsr(previous | 0x8040);
    return previous;
#else
    return 0;
#endif
}

SIMD void restore_denormals([[maybe_unused]] unsigned previous) {
#if defined(__x86_64__)
    _mm_setcsr(previous);
#endif
}
