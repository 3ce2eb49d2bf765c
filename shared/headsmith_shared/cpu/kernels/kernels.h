// What the kernels offer one another. library.py tells Python of these, and of the steps that
// candidates.c, decoder.c and t5.c make of them.

#pragma once
#include "simd.h"

typedef struct {
    size inputs, outputs;
    size depth;       // `inputs`, padded to a multiple of 64.
    float *centre;    // [depth] An input is rounded as (input - centre) * balance.
    float *balance;   // [depth]
    int8_t *weights;  // [columns / LANES, depth / 4, LANES, 4]
    float *scale;     // [columns], as are the next two: `outputs`, padded to whole panels.
    int32_t *excess;  // What INPUT_OFFSET adds to a column's sum.
    float *bias;
} Layer;

typedef struct {
    float *data;
    size head, row;  // Strides. Along its last axis, a matrix is contiguous.
} Matrices;

typedef struct {
    Matrices queries, keys, values, output;
    Matrices bias;  // [heads, keys, queries], or none.
    // [heads, head_size, query's place less key's], or none. They point at the distance 0, and have
    // LANES spare columns at the end.
    Matrices distance_queries, distance_keys;
    size heads, query_count, key_count, head_size, is_causal;
    size group;  // The heads of queries that share one of keys and values.
    float scale;
    float *scratch;  // For each thread, as many as `attention_scratch` says.
} Attention;

typedef struct {
    const float *weight, *bias;  // With a bias it is a layer norm, and with none an RMS norm.
    float epsilon;
} Norm;

typedef struct {
    const float *down, *up;  // [rank, the layer's inputs] and [rank, outputs].
    size rank, first_output, outputs;
    float scale;
} LowRank;

typedef struct {  // All that one adapter adds to one layer.
    const LowRank *each;
    size count;
} Updates;

typedef struct {
    size first_row, rows;
    Updates updates;
} Segment;

typedef void (*Work)(void *task);

// One kernel's call to another must not reach some other library's function of the same name.
#pragma GCC visibility push(protected)

// Runs `work` on every thread. Within it, `barrier` waits for them all.
void parallel(Work work, void *task, size threads);
void barrier(void);

// Runs `lead` on one thread, while the others stand ready for its calls of `parallel`.
void with_team(Work lead, void *task, size threads);

size panel_width(void);

// Asks the system for what this build needs. False if it cannot be used.
int start(void);

// Fills the layer's `weights`, `scale` and `excess` from float weights [outputs, inputs].
void pack(const Layer *layer, const float *weights, size threads);

// `scratch` has room for (rows + 33) × (depth + depth / 16 + 4) bytes.
void multiply(const Layer *layer, const float *input, size rows, int8_t *scratch, float *output,
              size threads);

// Adds to the `output` of `multiply` what the adapter of each segment of rows changes.
void adapt(const Layer *layer, const Segment *segments, size count, const float *input,
           float *output, size threads);

void norm_row(const Norm *norm, const float *input, size width, float *output);
void norm_rows(const Norm *norm, const float *input, size rows, size width, float *output,
               size threads);

void add_rows(const float *input, size rows, size width, float *sums, size threads);

// A gated row has twice the width: its first half, activated, multiplies its second.
void activate(const float *input, size rows, size width, size activation, size is_gated, float *output,
              size threads);

size attention_scratch(size key_count, size head_size);
void attend(const Attention *task, size threads);

#pragma GCC visibility pop
