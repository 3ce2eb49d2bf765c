// All that differs between processors. The rest is written in the compiler's portable vectors.

#pragma once
#include <math.h>
#include <stdint.h>
#include <string.h>
#if defined(__x86_64__)
#include <immintrin.h>
#endif

#if defined(__AVX512BW__)
#define LANES 16
#define TILE_ROWS 8  // A tile of results, with its operands, fills the registers.
#define TILE_VECTORS 3
#elif defined(__AVX2__)
#define LANES 8
#define TILE_ROWS 4
#define TILE_VECTORS 2
#elif defined(__ARM_FEATURE_DOTPROD)
#define LANES 4
#define TILE_ROWS 4
#define TILE_VECTORS 4
#else
#error "no kernels for this processor"
#endif

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 64")

typedef int64_t size;
typedef float floats __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef int32_t ints __attribute__((vector_size(4 * LANES), aligned(1), may_alias));
#define AT(address) (*(floats *)(address))

// `dot` adds to each lane of `sum` the products of four input bytes and four weight bytes. Both lie
// within ±LEVELS. x86 wants one side unsigned, so that side is raised by an offset.
#if defined(__AVX512VNNI__)
enum { LEVELS = 127, INPUT_OFFSET = LEVELS, WEIGHT_OFFSET = 0 };
INLINE ints dot(ints sum, ints inputs, ints weights) {
    // As an intrinsic, this makes GCC 12 copy every sum on every turn of the loop.
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(inputs), "v"(weights));
    return sum;
}
#elif defined(__AVX2__)
// Without VNNI, widening to 32 bits costs as much as multiplying. So a lane holds two sums of 16
// bits, which are widened only after a line of 64 bytes. Each then has 32 products. Rounding keeps
// the norm of each side's 32 bytes within 181, so by Cauchy-Schwarz their sum fits: 181² < 32768.
// What the offset adds may wrap round, and a sum starts at its negative.
#define HAS_SHORT_SUMS
#define LARGEST_NORM 178  // Before rounding, which can add √32 / 2.
enum { LEVELS = 90, INPUT_OFFSET = 0, WEIGHT_OFFSET = LEVELS };  // A pair fits: 2 × 180 × 90.
#if defined(__AVX512BW__)
#define X86(name, a, b) (ints)_mm512_##name((__m512i)(a), (__m512i)(b))
#else
#define X86(name, a, b) (ints)_mm256_##name((__m256i)(a), (__m256i)(b))
#endif
INLINE ints dot(ints sum, ints inputs, ints weights) {
    sum = X86(add_epi16, sum, X86(maddubs_epi16, weights, inputs));
    __asm__("" : "+v"(sum));  // Keeps it in a register.
    return sum;
}
INLINE ints widened(ints sum) { return X86(madd_epi16, sum, 0x10001 + (ints){0}); }
#else
#include <arm_neon.h>
enum { LEVELS = 127, INPUT_OFFSET = 0, WEIGHT_OFFSET = 0 };
INLINE ints dot(ints sum, ints inputs, ints weights) {
    return (ints)vdotq_s32((int32x4_t)sum, (int8x16_t)inputs, (int8x16_t)weights);
}
#endif

INLINE size least(size a, size b) { return a < b ? a : b; }
INLINE floats each(float value) { return value - (floats){0}; }
INLINE floats either(ints where, floats yes, floats no) {
    return (floats)((where & (ints)yes) | (~where & (ints)no));
}
INLINE floats larger(floats a, floats b) {  // `b`, if either is NaN.
#if defined(__AVX512F__)
    return _mm512_max_ps(a, b);
#elif defined(__AVX2__)
    return _mm256_max_ps(a, b);
#else
    return either(a > b, a, b);
#endif
}
INLINE float largest(floats values) {
    float peak = values[0];
    for (int i = 1; i < LANES; i++) peak = values[i] > peak ? values[i] : peak;
    return peak;
}
INLINE int any_above(floats values, float limit) {
#if defined(__AVX512F__)
    return _mm512_cmp_ps_mask(values, each(limit), _CMP_GT_OQ);
#elif defined(__AVX2__)
    return _mm256_movemask_ps((__m256)(values > limit));
#else
    return vmaxvq_u32((uint32x4_t)(values > limit)) != 0;
#endif
}

// A row's last vector may be partial. It gets the same arithmetic as the others.
INLINE ints lane_numbers(void) {
    ints lane;
    UNROLL for (int i = 0; i < LANES; i++) lane[i] = i;
    return lane;
}
INLINE floats load(const float *from, size available) {
    if (available >= LANES) return AT(from);
    if (available <= 0) return (floats){0};
#if defined(__AVX512F__)
    return _mm512_maskz_loadu_ps((1 << available) - 1, from);
#elif defined(__AVX2__)
    return _mm256_maskload_ps(from, (__m256i)(lane_numbers() < (int)available));
#else
    floats values = {0};
    memcpy(&values, from, available * sizeof(float));
    return values;
#endif
}
INLINE void store(float *to, size room, floats values) {
    if (room >= LANES) AT(to) = values;
    else if (room > 0) memcpy(to, &(floats[]){values}, room * sizeof(float));
}

// Each lane gets the value of the one whose number differs in this bit.
INLINE floats exchanged(floats values, const int bit) {
    floats other;
    UNROLL for (int i = 0; i < LANES; i++) other[i] = values[i ^ bit];
    return other;
}

static inline void transpose(floats square[LANES]) {
    UNROLL for (int bit = 1; bit < LANES; bit *= 2) UNROLL for (int i = 0; i < LANES; i++) {
        if (i & bit) continue;
        floats upper = square[i], lower = square[i + bit];
        square[i] = either((lane_numbers() & bit) == 0, upper, exchanged(lower, bit));
        square[i + bit] = either((lane_numbers() & bit) == 0, exchanged(upper, bit), lower);
    }
}

// Adding this to a small float leaves the nearest whole number in the low bits.
#define ROUNDER 12582912.0f

// e^x for x up to 87, within 4e-6. It is 0 below `floor`. Under -87, results would be denormals.
INLINE floats exponential(floats x, const float floor) {
    floats rounded = x * 1.44269504f + ROUNDER, r = x - (rounded - ROUNDER) * 0.693147181f;
    floats series = 1 + r * (1 + r * (.5f + r * (1.f / 6 + r * (1.f / 24 + r * (1.f / 120)))));
    typedef uint32_t bits __attribute__((vector_size(4 * LANES)));
    floats power_of_two = (floats)(((bits)rounded + 127) << 23);
    return either(x < floor, each(0), series * power_of_two);
}

// Tells the processor that this thread is only waiting.
INLINE void relax(void) {
#if defined(__x86_64__)
    _mm_pause();
#else
    __asm__ volatile("yield");
#endif
}

// The OpenMP runtime that torch has loaded. Linking one could start a second pool of threads,
// and the two would spin against each other.
void GOMP_parallel(void (*work)(void *), void *task, unsigned threads, unsigned flags);
void GOMP_barrier(void);
int omp_get_thread_num(void), omp_get_num_threads(void);

typedef struct {
    size first, end;
} Share;

// The calling thread's part of `count` items.
INLINE Share share_of(size count) {
    size thread = omp_get_thread_num(), threads = omp_get_num_threads();
    return (Share){count * thread / threads, count * (thread + 1) / threads};
}

// Items that threads take as they come free, so that one on a busy core holds up no other.
typedef struct {
    size count, at_once, taken;
} Pile;

// Work on few rows waits for memory, which one long run for each thread reads fastest.
INLINE Pile pile_of(size count, size rows, size threads) {
    size runs = rows > 64 ? 8 * threads : threads;
    return (Pile){count, (count + runs - 1) / runs};
}

// Empty, once there is no more.
INLINE Share take(Pile *pile) {
    size first = __atomic_fetch_add(&pile->taken, pile->at_once, __ATOMIC_RELAXED);
    return (Share){first, least(first + pile->at_once, pile->count)};
}
