// The most that the cores can do: int8 multiply-adds a second with a kernel build's instructions,
// and bytes read a second. It prints both, for each line on stdin.

#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#include "linear.c"
#include "team.c"

enum { BYTES = 1 << 29, STREAMS = 4, TURNS = 1 << 20 };

static double multiply_adds(void) {
#if defined(__AMX_INT8__)
    begin_tiles();
    for (int turn = 0; turn < TURNS; turn++) {
        _tile_dpbusd(0, 4, 6);
        _tile_dpbusd(1, 4, 7);
        _tile_dpbusd(2, 5, 6);
        _tile_dpbusd(3, 5, 7);
    }
    end_tiles();
    return 4.0 * TURNS * 16 * 16 * 64;
#else
    enum { SUMS = 12 };
    ints sums[SUMS] = {0}, bytes = {0};
    for (int turn = 0; turn < 8 * TURNS; turn++) UNROLL for (int at = 0; at < SUMS; at++) {
        __asm__ volatile("" : "+v"(sums[at]), "+v"(bytes));
        sums[at] = dot(sums[at], bytes, bytes);
    }
    return 8.0 * TURNS * SUMS * LANES * 4;
#endif
}

static double read_share(const char *memory) {
    Share my = share_of(BYTES / STREAMS / 64);
    for (size line = my.first; line < my.end; line++) UNROLL for (int s = 0; s < STREAMS; s++) {
        const char *at = memory + s * (BYTES / STREAMS) + 64 * line;
        __builtin_prefetch(at + 2048, 0, 2);
        (void)*(volatile const char *)at;
    }
    return (my.end - my.first) * 64.0 * STREAMS;
}

int main(void) {
    char *memory = memset(malloc(BYTES), 1, BYTES);
    for (start(); getchar() != EOF; fflush(stdout))
        for (int reads = 0; reads < 2; reads++) {
            double began = omp_get_wtime(), done = 0;
#pragma omp parallel reduction(+ : done)
            done += reads ? read_share(memory) : multiply_adds();
            printf("%g%c", done / (omp_get_wtime() - began), " \n"[reads]);
        }
}
