// A linear layer in 8-bit integers. Each row of input is rounded on its own, and sums of integers
// are exact, so a row's result depends neither on the other rows nor on the number of threads.

#include "kernels.h"

#define PANEL (TILE_VECTORS * LANES)  // Output columns whose weights lie together.
#define BLOCK_ROWS 224                // Rows that stay in the cache while the panels go by.
#define PREFETCH_BYTES 4096

typedef struct {
    const Layer *layer;
    const float *input;
    size rows;
    float *output;
    int8_t *bytes;  // [rows, depth]
    float *scales;  // [rows]
    size panels;
    Pile work;  // Each panel, for each block of rows.
} Product;

size panel_width(void) { return PANEL; }

// A Hadamard transform of each block of a row. It spreads an outlier over the block, where it no
// longer forces a coarse scale. Applied to both sides, it multiplies a product by the block's size.
static size block_of(size depth) { return least(depth & -depth, 256); }

static void rotate(float *row, size depth) {
    ints lane;
    for (int i = 0; i < LANES; i++) lane[i] = i;
    for (size i = 0; i < depth; i += LANES) {
        floats values = AT(row + i);
        UNROLL for (int stride = 1; stride < LANES; stride *= 2) {
            floats other;
            UNROLL for (int j = 0; j < LANES; j++) other[j] = values[j ^ stride];
            values = other + values * either((lane & stride) == 0, each(1), each(-1));
        }
        AT(row + i) = values;
    }
    for (size stride = LANES; stride < block_of(depth); stride *= 2)
        for (size start = 0; start < depth; start += 2 * stride)
            for (size i = start; i < start + stride; i += LANES) {
                floats a = AT(row + i), b = AT(row + i + stride);
                AT(row + i) = a + b, AT(row + i + stride) = a - b;
            }
}

// Rotates and rounds a row. Returns the value of one step, which is NaN if the row was not finite.
static float quantise(float *row, size depth, int offset, int8_t *restrict bytes) {
    rotate(row, depth);
    floats peaks = {0}, poison = {0};
    for (size i = 0; i < depth; i += LANES) {
        peaks = larger((floats)((ints)AT(row + i) & INT32_MAX), peaks);
        poison += AT(row + i) * 0;
    }
    float peak = 1e-30f;
    for (int i = 0; i < LANES; i++) peak = (peaks[i] > peak ? peaks[i] : peak) + poison[i];
    float steps = LEVELS / peak;
    for (size i = 0; i < depth; i += LANES) AT(row + i) = AT(row + i) * steps + (ROUNDER + offset);
    for (size i = 0; i < depth; i++) bytes[i] = ((int32_t *)row)[i];
    return peak / LEVELS;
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
        layer->scale[column] = quantise(row, depth, 0, bytes) / block_of(depth);
        int8_t *home = layer->weights + column / PANEL * PANEL * depth + column % PANEL * 4;
        for (size i = 0; i < depth; i += 4) memcpy(home + i * PANEL, bytes + i, 4);
        int32_t sum = 0;
        for (size i = 0; i < depth; i++) sum += bytes[i];
        layer->excess[column] = OFFSET * sum;
    }
}

void pack(const Layer *layer, const float *weights, size threads) {
    GOMP_parallel(pack_share, &(Product){layer, weights}, threads, 0);
}

INLINE void tile(const Product *p, size row, size column, const int rows) {
    const Layer *layer = p->layer;
    size depth = layer->depth;
    const int8_t *weights = layer->weights + column * depth, *bytes = p->bytes + row * depth;
    ints sums[TILE_ROWS][TILE_VECTORS] = {0};
    for (size i = 0; i < depth; i += 4 * FOURS, weights += 4 * FOURS * PANEL) {
        UNROLL for (int line = 0; line < 4 * FOURS * PANEL; line += 64)
            __builtin_prefetch(weights + PREFETCH_BYTES + line);
        ints panel[TILE_VECTORS][FOURS], inputs[FOURS];
        UNROLL for (int f = 0; f < FOURS; f++) UNROLL for (int v = 0; v < TILE_VECTORS; v++)
            panel[v][f] = ((const ints *)weights)[f * TILE_VECTORS + v];
        UNROLL for (int r = 0; r < rows; r++) {
            UNROLL for (int f = 0; f < FOURS; f++)
                inputs[f] = ((const int32_t *)(bytes + r * depth + i))[f] + (ints){0};
            UNROLL for (int v = 0; v < TILE_VECTORS; v++)
                sums[r][v] = dot(sums[r][v], inputs, panel[v]);
        }
    }
    UNROLL for (int r = 0; r < rows; r++) UNROLL for (int v = 0; v < TILE_VECTORS; v++) {
        size at = column + v * LANES;
        floats sum = __builtin_convertvector(sums[r][v] - *(ints *)(layer->excess + at), floats);
        floats result = sum * (AT(layer->scale + at) * p->scales[row + r]) + AT(layer->bias + at);
        store(p->output + (row + r) * layer->outputs + at, layer->outputs - at, result);
    }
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
        p->scales[my.first] = quantise(centred, depth, OFFSET, p->bytes + my.first * depth);
    }
    GOMP_barrier();

    for (Share my; my = take(&p->work), my.first < my.end;)
        for (; my.first < my.end; my.first++) {
            size row = my.first / p->panels * BLOCK_ROWS, column = my.first % p->panels * PANEL;
            size end = least(row + BLOCK_ROWS, p->rows);
            for (; row + TILE_ROWS <= end; row += TILE_ROWS) tile(p, row, column, TILE_ROWS);
            if (TILE_ROWS > 4 && row + 4 <= end) tile(p, row, column, 4), row += 4;
            if (row + 2 <= end) tile(p, row, column, 2), row += 2;
            if (row < end) tile(p, row, column, 1);
        }
}

void multiply(const Layer *layer, const float *input, size rows, int8_t *scratch, float *output,
              size threads) {
    Product p = {layer, input, rows, output, scratch, (float *)(scratch + rows * layer->depth)};
    p.panels = (layer->outputs + PANEL - 1) / PANEL;
    p.work = pile_of((rows + BLOCK_ROWS - 1) / BLOCK_ROWS * p.panels, rows, threads);
    GOMP_parallel(multiply_share, &p, threads, 0);
}
