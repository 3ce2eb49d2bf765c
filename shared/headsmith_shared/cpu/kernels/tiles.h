// A panel's product in vector registers. Each vector of columns is a stream of its own in memory,
// since a core reads several streams faster than one.

#include "product.h"

#define PANEL (TILE_VECTORS * LANES)  // Output columns that are computed together.
#define BLOCK_ROWS 256                // Rows that stay in the cache while the panels go by.
#if LANES == 8
#define ALONG_A_LINE UNROLL  // It gains a sixth with AVX2's small tile.
#else
#define ALONG_A_LINE _Pragma("GCC unroll 2")
#endif

int start(void) { return 1; }
INLINE void begin_tiles(void) {}
INLINE void end_tiles(void) {}

// The first tile of a panel also fetches the next panel.
INLINE void tile(const Product *p, size row, size column, const int rows, const int is_first) {
    size depth = p->layer->depth;
    const int8_t *weights = p->layer->weights + column * depth, *bytes = bytes_of(p, row);
    ints sums[TILE_ROWS][TILE_VECTORS] = {0};
    for (size line = 0; line < depth; line += 64, bytes += GROUP * 64) {
#if defined(HAS_SHORT_SUMS)
        ints running[TILE_ROWS][TILE_VECTORS];
        UNROLL for (int r = 0; r < rows; r++) UNROLL for (int v = 0; v < TILE_VECTORS; v++)
            running[r][v] = *start_of(p, bytes + r * 64) + (ints){0};
#else
        ints(*running)[TILE_VECTORS] = sums;
#endif
        ALONG_A_LINE for (int i = 0; i < 64; i += 4, weights += 4 * LANES) {
            ints panel[TILE_VECTORS];
            UNROLL for (int v = 0; v < TILE_VECTORS; v++) {
                const int8_t *stream = weights + v * LANES * depth;
                if (is_first && (LANES != 8 || i % 8 == 0)) __builtin_prefetch(stream + PANEL * depth, 0, 2);
                panel[v] = *(const ints *)stream;
            }
            UNROLL for (int r = 0; r < rows; r++) {
                ints inputs = *(const int32_t *)(bytes + r * 64 + i) + (ints){0};
                UNROLL for (int v = 0; v < TILE_VECTORS; v++)
                    running[r][v] = dot(running[r][v], inputs, panel[v]);
            }
        }
#if defined(HAS_SHORT_SUMS)
        __asm__("" : "+m"(sums));  // Leaves the registers to the short sums.
        UNROLL for (int r = 0; r < rows; r++) UNROLL for (int v = 0; v < TILE_VECTORS; v++)
            sums[r][v] += widened(running[r][v]);
        __asm__("" : "+m"(sums));
#endif
    }
    UNROLL for (int v = 0; v < TILE_VECTORS; v++) {
        Columns columns = columns_at(p, column + v * LANES);
        UNROLL for (int r = 0; r < rows; r++) finish(p, &columns, row + r, sums[r][v]);
    }
}

INLINE void multiply_panel(const Product *p, size first, size end, size column) {
    size row = first;
    if (row + TILE_ROWS <= end) tile(p, row, column, TILE_ROWS, 1), row += TILE_ROWS;
    for (; row + TILE_ROWS <= end; row += TILE_ROWS) tile(p, row, column, TILE_ROWS, 0);
    UNROLL for (int rows = 1; rows < TILE_ROWS; rows++)
        if (rows == end - row) tile(p, row, column, rows, 1);
}
