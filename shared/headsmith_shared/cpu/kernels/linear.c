// A linear layer in 8-bit integers. Each row of input is rounded on its own, and sums of integers
// are exact, so a row's result depends neither on the other rows nor on the number of threads.

#if defined(__AMX_INT8__)
#include "tiles_amx.h"
#else
#include "tiles.h"
#endif

size panel_width(void) { return PANEL; }

// A Hadamard transform of each block of a row. It spreads an outlier over the block, where it no
// longer forces a coarse scale. Applied to both sides, it multiplies a product by the block's size.
static size block_of(size depth) { return least(depth & -depth, 256); }

INLINE void rotate_block(float *block, const int vectors) {
    floats values[256 / LANES];
    UNROLL for (int v = 0; v < vectors; v++) {
        values[v] = AT(block + v * LANES);
        UNROLL for (int bit = 1; bit < LANES; bit *= 2) {
            floats signs = either((lane_numbers() & bit) == 0, each(1), each(-1));
            values[v] = exchanged(values[v], bit) + values[v] * signs;
        }
    }
    UNROLL for (int stride = 1; stride < vectors; stride *= 2)
        UNROLL for (int v = 0; v < vectors; v++) {
            if (v & stride) continue;
            floats a = values[v], b = values[v + stride];
            values[v] = a + b, values[v + stride] = a - b;
        }
    UNROLL for (int v = 0; v < vectors; v++) AT(block + v * LANES) = values[v];
}

static void rotate(float *row, size depth) {
    UNROLL for (int block = 64; block <= 256; block *= 2)
        for (size i = 0; block == block_of(depth) && i < depth; i += block)
            rotate_block(row + i, block / LANES);
}

#if defined(HAS_SHORT_SUMS)
// Of the values that meet in one short sum: the first or the last two of every four in a line.
static float largest_norm(const float *row, size depth, float factor) {
    floats most = {0};
    for (size i = 0; i < depth; i += 64) {
        floats squares = {0};
        UNROLL for (int j = 0; j < 64; j += LANES) {
            floats values = AT(row + i + j) * factor;
            squares += values * values;
        }
        UNROLL for (int bit = 1; bit < LANES; bit *= 2) if (bit != 2) squares += exchanged(squares, bit);
        most = larger(squares, most);
    }
    return sqrtf(largest(most));
}

static void set_starts(const Product *p, size row) {
    const int8_t *line = bytes_of(p, row);
    for (size i = 0; i < p->layer->depth; i += 64, line += GROUP * 64) {
        ints sums = {0}, offsets = WEIGHT_OFFSET * 0x01010101 + (ints){0};
        UNROLL for (int j = 0; j < 64; j += 4 * LANES) sums = dot(sums, *(const ints *)(line + j), offsets);
        UNROLL for (int bit = 1; bit < LANES; bit *= 2)
            sums = X86(add_epi16, sums, exchanged((floats)sums, bit));
        *start_of(p, line) = (X86(sub_epi16, (ints){0}, sums))[0];
    }
}
#endif

// Rotates and rounds a row, into lines of 64 bytes that lie `apart`. Returns the value of one step,
// which is NaN if the row was not finite.
static float quantise(float *row, size depth, int offset, int8_t *restrict bytes, size apart) {
    rotate(row, depth);
    int32_t largest = 0;  // Without their signs, floats compare as their bits do, and NaN is largest.
    for (size i = 0; i < depth; i++) {
        int32_t magnitude = ((int32_t *)row)[i] & INT32_MAX;
        largest = magnitude > largest ? magnitude : largest;
    }
    float peak;
    memcpy(&peak, &largest, sizeof peak);
    peak = (peak < 1e-30f ? 1e-30f : peak) + peak * 0;
    float levels = LEVELS;
#if defined(HAS_SHORT_SUMS)
    float excess = largest_norm(row, depth, LEVELS / peak) / LARGEST_NORM;
    levels = excess > 1 ? floorf(LEVELS / excess) : LEVELS;  // Whole, so that the peak stays exact.
#endif
    float steps = levels / peak;
    for (size i = 0; i < depth; i += 64, bytes += apart) {
        int32_t rounded[64];
        UNROLL for (int j = 0; j < 64; j += LANES)
            AT(rounded + j) = AT(row + i + j) * steps + (ROUNDER + offset);
        for (int j = 0; j < 64; j++) bytes[j] = rounded[j];
    }
    return peak / levels;
}

static void pack_share(void *task) {
    const Product *p = task;
    const Layer *layer = p->layer;
    size inputs = layer->inputs, depth = layer->depth;
    float row[depth];
    int8_t bytes[depth];
    for (Share my = share_of(layer->outputs); my.first < my.end; my.first++) {
        size column = my.first;
        for (size i = 0; i < depth; i += LANES)
            AT(row + i) = load(p->input + column * inputs + i, inputs - i) / AT(layer->balance + i);
        layer->scale[column] = quantise(row, depth, WEIGHT_OFFSET, bytes, 64) / block_of(depth);
        int8_t *home = layer->weights + column / LANES * LANES * depth + column % LANES * 4;
        for (size i = 0; i < depth; i += 4) memcpy(home + i * LANES, bytes + i, 4);
        int32_t sum = 0;
        for (size i = 0; i < depth; i++) sum += bytes[i];
        layer->excess[column] = INPUT_OFFSET * sum;
    }
}

void pack(const Layer *layer, const float *weights, size threads) {
    parallel(pack_share, &(Product){layer, weights}, threads);
}

static void multiply_share(void *task) {
    Product *p = task;
    const Layer *layer = p->layer;
    size inputs = layer->inputs, depth = layer->depth;
    float centred[depth];
    for (Share my = share_of(p->rows); my.first < my.end; my.first++) {
        const float *input = p->input + my.first * inputs;
        for (size i = 0; i < depth; i += LANES) {
            floats values = load(input + i, inputs - i);
            AT(centred + i) = (values - AT(layer->centre + i)) * AT(layer->balance + i);
        }
        p->scales[my.first] = quantise(centred, depth, INPUT_OFFSET, bytes_of(p, my.first), GROUP * 64);
#if defined(HAS_SHORT_SUMS)
        set_starts(p, my.first);
#endif
    }
    barrier();

    begin_tiles();
    for (Share my; my = take(&p->work), my.first < my.end;)
        for (; my.first < my.end; my.first++) {
            size row = my.first / p->panels * p->block_rows, column = my.first % p->panels * PANEL;
            multiply_panel(p, row, least(row + p->block_rows, p->rows), column);
        }
    end_tiles();
}

void multiply(const Layer *layer, const float *input, size rows, int8_t *scratch, float *output,
              size threads) {
    if (!rows) return;
    Product p = {layer, input, rows, output, (float *)scratch};
    p.bytes = (int8_t *)(((uintptr_t)(p.scales + rows) + 63) & -64);
    p.starts = (int32_t *)(p.bytes + (rows + 32) * layer->depth);
    size blocks = (rows + BLOCK_ROWS - 1) / BLOCK_ROWS;
    p.block_rows = (rows + 32 * blocks - 1) / (32 * blocks) * 32;
    p.panels = (layer->outputs + PANEL - 1) / PANEL;
    p.work = pile_of((rows + p.block_rows - 1) / p.block_rows * p.panels, rows, threads);
    parallel(multiply_share, &p, threads);
}
