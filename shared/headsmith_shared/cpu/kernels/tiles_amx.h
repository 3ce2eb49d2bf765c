// A panel's product in Intel's AMX tiles of 16 rows by 64 bytes. It gives the same bits as VNNI.

#include <sys/syscall.h>
#include <unistd.h>

#include "product.h"

#define PANEL 64        // Output columns that are computed together.
#define BLOCK_ROWS 512  // Rows that stay in the cache while the panels go by.
#define TILE_BYTES 1024
#define PAIR (2 * GROUP)

enum { ARCH_REQ_XCOMP_PERM = 0x1023, XFEATURE_XTILEDATA = 18 };

int start(void) { return !syscall(SYS_arch_prctl, ARCH_REQ_XCOMP_PERM, XFEATURE_XTILEDATA); }

INLINE void begin_tiles(void) {
    static const struct {
        uint8_t palette, unused[15];
        uint16_t bytes[16];
        uint8_t rows[16];
    } shapes = {1, {0}, {[0 ... 7] = 64}, {[0 ... 7] = 16}};
    __asm__ volatile("ldtilecfg %0" ::"m"(shapes) : "memory");  // GCC 12's intrinsic names 8 bytes.
}

INLINE void end_tiles(void) { _tile_release(); }

typedef ints Sums[4][GROUP];

INLINE void clear(void) {
    _tile_zero(0);
    _tile_zero(1);
    _tile_zero(2);
    _tile_zero(3);
}

INLINE void unload(Sums sums) {
    _tile_stored(0, sums[0], 64);
    _tile_stored(1, sums[1], 64);
    _tile_stored(2, sums[2], 64);
    _tile_stored(3, sums[3], 64);
    __asm__ volatile("" ::"r"(sums) : "memory");
}

INLINE void fetch(const void *from, size bytes) {
    for (size i = 0; i < bytes; i += 64) __builtin_prefetch(from + i, 0, 2);
}

// One group of rows by the whole panel. It waits for memory, which four streams read fastest.
INLINE void few_rows(const Product *p, size row, size end, size column) {
    size depth = p->layer->depth, stream = LANES * depth;
    const int8_t *weights = p->layer->weights + column * depth, *bytes = bytes_of(p, row);
    Sums sums __attribute__((aligned(64)));
    clear();
    for (size i = 0; i < stream; i += TILE_BYTES) {
        size ahead = i + TILE_BYTES < stream ? i + TILE_BYTES : 4 * stream;
        for (size line = 0; line < TILE_BYTES; line += 64)
            UNROLL for (int v = 0; v < 4; v++) fetch(weights + v * stream + ahead + line, 1);
        _tile_loadd(4, bytes + i, 64);
        _tile_stream_loadd(6, weights + i, 64);
        _tile_dpbusd(0, 4, 6);
        _tile_stream_loadd(7, weights + stream + i, 64);
        _tile_dpbusd(1, 4, 7);
        _tile_stream_loadd(5, weights + 2 * stream + i, 64);
        _tile_dpbusd(2, 4, 5);
        _tile_stream_loadd(6, weights + 3 * stream + i, 64);
        _tile_dpbusd(3, 4, 6);
    }
    unload(sums);
    for (int v = 0; v < 4; v++) {
        Columns columns = columns_at(p, column + v * LANES);
        for (size r = row; r < end; r++) finish(p, &columns, r, sums[v][r - row]);
    }
}

// Two groups of rows at a time, by half a panel. While the tiles work, the core turns the last sums
// into results, and fetches the lines for the next results and the next half of a panel.
INLINE void many_rows(const Product *p, size first, size end, size column) {
    size depth = p->layer->depth, stream = LANES * depth, passes = (end - first + PAIR - 1) / PAIR;
    const int8_t *weights = p->layer->weights + column * depth, *next = weights + 2 * stream;
    size fetched = (PAIR + passes - 1) / passes * 64, at_once = (PAIR * 64 + depth - 1) / depth;
    Columns left = columns_at(p, column), right = columns_at(p, column + LANES);
    Sums sums __attribute__((aligned(64)));
    const ints *stored = (ints *)sums;
    size done = first;
    for (size row = first; row < end; row += PAIR) {
        const int8_t *bytes = bytes_of(p, row);
        clear();
        for (size i = 0; i < stream; i += TILE_BYTES, next += fetched) {
            _tile_stream_loadd(4, bytes + i, 64);
            _tile_loadd(6, weights + i, 64);
            _tile_dpbusd(0, 4, 6);
            _tile_loadd(7, weights + stream + i, 64);
            _tile_dpbusd(2, 4, 7);
            _tile_stream_loadd(5, bytes + stream + i, 64);
            _tile_dpbusd(1, 5, 6);
            _tile_dpbusd(3, 5, 7);
            fetch(next, fetched);
            for (size last = least(done + at_once, row); done < last; done++) {
                finish(p, &left, done, stored[done % PAIR]);
                finish(p, &right, done, stored[done % PAIR + PAIR]);
                fetch(left.output + (done + PAIR) * p->layer->outputs, 2 * sizeof(floats));
            }
        }
        unload(sums);
    }
    for (; done < end; done++) {
        finish(p, &left, done, stored[done % PAIR]);
        finish(p, &right, done, stored[done % PAIR + PAIR]);
    }
}

INLINE void multiply_panel(const Product *p, size first, size end, size column) {
    if (end - first <= GROUP) return few_rows(p, first, end, column);
    many_rows(p, first, end, column);
    many_rows(p, first, end, column + PANEL / 2);
}
