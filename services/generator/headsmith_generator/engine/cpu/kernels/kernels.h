// What the kernels offer. library.py says the same to Python.

#pragma once
#include "simd.h"

typedef struct {
    size inputs, outputs;
    size depth;       // `inputs`, padded to a multiple of 64.
    float *centre;    // [depth] An input is rounded as (input - centre) * balance.
    float *balance;   // [depth]
    int8_t *weights;  // [panels, depth / 4, panel_width, 4]
    float *scale;     // [panels * panel_width], as are the next two.
    int32_t *excess;  // What OFFSET adds to a column's sum.
    float *bias;
} Layer;

typedef struct {
    float *data;
    size head, row;  // Strides. Along its last axis, a matrix is contiguous.
} Matrices;

typedef struct {
    Matrices queries, keys, values, output;
    Matrices bias;  // [heads, keys, queries], or none.
    size heads, query_count, key_count, head_size, is_causal;
    size group;  // The heads of queries that share one of keys and values.
    float scale;
    float *scratch;  // For each thread, (2 × head_size + key_count) × panel_width.
} Attention;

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

// One kernel's call to another must not reach some other library's function of the same name.
#pragma GCC visibility push(protected)

size panel_width(void);

// Fills the layer's `weights`, `scale` and `excess` from float weights [outputs, inputs].
void pack(const Layer *layer, const float *weights, size threads);

// `scratch` has room for rows × (depth + 4) bytes.
void multiply(const Layer *layer, const float *input, size rows, int8_t *scratch, float *output,
              size threads);

// Adds to the `output` of `multiply` what the adapter of each segment of rows changes.
void adapt(const Layer *layer, const Segment *segments, size count, const float *input,
           float *output, size threads);

void rms_norm(const float *input, size rows, size width, const float *weight, float epsilon,
              float *output, size threads);

// A gated row has twice the width: its first half, activated, multiplies its second.
void activate(const float *input, size rows, size width, size activation, size is_gated, float *output,
              size threads);

void attend(const Attention *task, size threads);

#pragma GCC visibility pop
