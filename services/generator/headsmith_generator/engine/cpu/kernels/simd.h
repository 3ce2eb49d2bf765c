// All that differs between processors. The rest is written in the compiler's portable vectors.

#pragma once
#include <math.h>
#include <stdint.h>
#include <string.h>

#if defined(__AVX512VNNI__)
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
#define UNROLL _Pragma("GCC unroll 16")

typedef int64_t size;
typedef float floats __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef int32_t ints __attribute__((vector_size(4 * LANES), aligned(1), may_alias));
#define AT(address) (*(floats *)(address))

// `dot` adds to each lane of `sum` the products of 4 × FOURS input bytes and as many weight bytes.
// Both lie within ±LEVELS, and on x86, which wants them unsigned, inputs are raised by OFFSET.
#if defined(__AVX512VNNI__)
enum { FOURS = 1, LEVELS = 127, OFFSET = LEVELS };
INLINE ints dot(ints sum, const ints *inputs, const ints *weights) {
    // As an intrinsic, this makes GCC 12 copy every sum on every turn of the loop.
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(*inputs), "v"(*weights));
    return sum;
}
#elif defined(__AVX2__)
#include <immintrin.h>
// Four products meet in 16 bits, which saves a quarter of the work: 4 × 126 × 63 < 32768.
enum { FOURS = 2, LEVELS = 63, OFFSET = LEVELS };
INLINE ints dot(ints sum, const ints *inputs, const ints *weights) {
    __m256i narrow = _mm256_add_epi16(_mm256_maddubs_epi16((__m256i)inputs[0], (__m256i)weights[0]),
                                      _mm256_maddubs_epi16((__m256i)inputs[1], (__m256i)weights[1]));
    sum += (ints)_mm256_madd_epi16(narrow, _mm256_set1_epi16(1));
    __asm__("" : "+x"(sum));  // Keeps it in a register.
    return sum;
}
#else
#include <arm_neon.h>
enum { FOURS = 1, LEVELS = 127, OFFSET = 0 };
INLINE ints dot(ints sum, const ints *inputs, const ints *weights) {
    return (ints)vdotq_s32((int32x4_t)sum, (int8x16_t)*inputs, (int8x16_t)*weights);
}
#endif

INLINE size least(size a, size b) { return a < b ? a : b; }
INLINE floats each(float value) { return value - (floats){0}; }
INLINE floats either(ints where, floats yes, floats no) {
    return (floats)((where & (ints)yes) | (~where & (ints)no));
}
INLINE floats larger(floats a, floats b) { return either(a > b, a, b); }

// A row's last vector may be partial. It gets the same arithmetic as the others.
INLINE floats load(const float *from, size available) {
    if (available >= LANES) return AT(from);
    floats values = {0};
    if (available > 0) memcpy(&values, from, available * sizeof(float));
    return values;
}
INLINE void store(float *to, size room, floats values) {
    if (room >= LANES) AT(to) = values;
    else if (room > 0) memcpy(to, &values, room * sizeof(float));
}

// Adding this to a small float leaves the nearest whole number in the low bits.
#define ROUNDER 12582912.0f

// e^x for x up to 87, within 4e-6. It is 0 below -87, where results would be slow denormals.
INLINE floats exponential(floats x) {
    floats rounded = x * 1.44269504f + ROUNDER, r = x - (rounded - ROUNDER) * 0.693147181f;
    floats series = 1 + r * (1 + r * (.5f + r * (1.f / 6 + r * (1.f / 24 + r * (1.f / 120)))));
    floats power_of_two = (floats)((((ints)rounded & 511) + 127) % 512 << 23);
    return either(x < -87, each(0), series * power_of_two);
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
