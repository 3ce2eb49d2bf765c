// One product of a linear layer, as linear.c hands it to either kind of tiles.

#pragma once
#include "kernels.h"

#define GROUP 16  // Rows of input whose bytes lie together.

typedef struct {
    const Layer *layer;
    const float *input;
    size rows;
    float *output;
    float *scales;  // [rows]
    int8_t *bytes;  // [rows / GROUP, depth / 64, GROUP, 64]
    int32_t *starts;  // For each line of `bytes`, what its two short sums start at.
    size panels, block_rows;
    Pile work;  // Each panel, for each block of rows.
} Product;

INLINE int8_t *bytes_of(const Product *p, size row) {
    return p->bytes + row / GROUP * GROUP * p->layer->depth + row % GROUP * 64;
}

INLINE int32_t *start_of(const Product *p, const int8_t *line) {
    return p->starts + (uint64_t)(line - p->bytes) / 64;
}

// What turns the sums of one vector of columns into results.
typedef struct {
    ints excess;
    floats scale, bias;
    float *output;
    size room;
} Columns;

INLINE Columns columns_at(const Product *p, size at) {
    const Layer *layer = p->layer;
    return (Columns){*(ints *)(layer->excess + at), AT(layer->scale + at), AT(layer->bias + at),
                     p->output + at, layer->outputs - at};
}

INLINE void finish(const Product *p, const Columns *c, size row, ints sums) {
    floats sum = __builtin_convertvector(sums - c->excess, floats);
    store(c->output + row * p->layer->outputs, c->room, sum * (c->scale * p->scales[row]) + c->bias);
}
