// Attention for one sequence, in float32. Queries lie across a vector's lanes, so keys and values
// are read where they are stored, once for all of an article's beams, and softmax needs no shuffle.

#include "kernels.h"

#define WIDE (TILE_VECTORS * LANES)  // The queries that are taken together.

typedef struct {
    const float *data;
    size across, along;  // The strides from one result to the next, and from term to term.
    const float *next;   // The matrix that is read after this one, fetched meanwhile.
} Left;

// out[i] = Σ over j of a[i, j] × b[j], for `count` values of i from `first`.
INLINE void strip(Left a, const floats *b, size terms, floats *out, size first, const int count,
                  const int vectors) {
    floats sums[8][TILE_VECTORS] = {0};
    const float *term = a.data + first * a.across, *next = a.next + first * terms;
    for (size j = 0; j < terms; j++, term += a.along, b += vectors) {
        if (vectors == 1) __builtin_prefetch(next + j * count, 0, 2);
        UNROLL for (int i = 0; i < count; i++) UNROLL for (int v = 0; v < vectors; v++)
            sums[i][v] += term[i * a.across] * b[v];
    }
    UNROLL for (int i = 0; i < count; i++) UNROLL for (int v = 0; v < vectors; v++)
        out[(first + i) * vectors + v] = sums[i][v];
}

INLINE void product(Left a, const floats *b, size terms, floats *out, size count,
                    const int vectors) {
    const int most = vectors == 1 ? 8 : TILE_ROWS;
    size i = 0;
    for (; i + most <= count; i += most) strip(a, b, terms, out, i, most, vectors);
    for (; i < count; i++) strip(a, b, terms, out, i, 1, vectors);
}

INLINE void block(const Attention *t, size head, size first, float *scratch, const int vectors) {
    const size width = vectors * LANES, head_size = t->head_size;
    size count = least(width, t->query_count - first);
    size keys = t->is_causal ? first + count : t->key_count;
    float *queries = scratch, *mixed = queries + head_size * width;  // [head_size, width]
    floats *scores = (floats *)(mixed + head_size * width);          // [keys, vectors]

    const float *given = t->queries.data + head * t->queries.head + first * t->queries.row;
    for (size q = 0; q < width; q++)
        for (size d = 0; d < head_size; d++)
            queries[d * width + q] = q < count ? given[q * t->queries.row + d] * t->scale : 0;
    Left by_key = {t->keys.data + head / t->group * t->keys.head, t->keys.row, 1};
    Left by_value = {t->values.data + head / t->group * t->values.head, 1, t->values.row};
    by_key.next = by_value.data, by_value.next = by_key.data + t->keys.head;
    product(by_key, (floats *)queries, head_size, scores, keys, vectors);

    floats peaks[TILE_VECTORS], totals[TILE_VECTORS] = {0}, lane;
    for (int i = 0; i < LANES; i++) lane[i] = i;
    for (int v = 0; v < vectors; v++) peaks[v] = each(-INFINITY);
    for (size k = 0; k < keys; k++) UNROLL for (int v = 0; v < vectors; v++) {
        floats *score = scores + k * vectors + v;
        size query = first + v * LANES, at = k * t->bias.row + query;
        // Lanes past the last query read the next key's bias, and their results go unused.
        if (t->bias.data) {
            const float *bias = t->bias.data + head * t->bias.head + at;
            __builtin_prefetch(bias + 16 * t->bias.row);
            *score += load(bias, keys * t->bias.row - at);
        }
        if (t->is_causal) *score = either(lane < (float)(k - query), each(-INFINITY), *score);
        peaks[v] = larger(*score, peaks[v]);
    }
    for (size k = 0; k < keys; k++) UNROLL for (int v = 0; v < vectors; v++) {
        floats gap = scores[k * vectors + v] - peaks[v];  // Tiny weights would make denormals.
        totals[v] += scores[k * vectors + v] = either(gap < -40, each(0), exponential(gap));
    }
    product(by_value, scores, keys, (floats *)mixed, head_size, vectors);

    float *output = t->output.data + head * t->output.head + first * t->output.row;
    for (size q = 0; q < count; q++) {
        float share = 1 / totals[q / LANES][q % LANES];
        for (size d = 0; d < head_size; d++) output[q * t->output.row + d] = mixed[d * width + q] * share;
    }
}

typedef struct {
    const Attention *attention;
    Pile heads;
} Work;

static void attend_share(void *task) {
    Work *work = task;
    const Attention *t = work->attention;
    float *scratch = t->scratch + omp_get_thread_num() * (2 * t->head_size + t->key_count) * WIDE;
    for (Share my; my = take(&work->heads), my.first < my.end;)
        for (; my.first < my.end; my.first++) {
            size first = 0;
            for (; first + WIDE <= t->query_count; first += WIDE)
                block(t, my.first, first, scratch, TILE_VECTORS);
            for (; first < t->query_count; first += LANES) block(t, my.first, first, scratch, 1);
        }
}

void attend(const Attention *task, size threads) {
    Work work = {task, pile_of(task->heads, task->query_count, threads)};
    GOMP_parallel(attend_share, &work, threads, 0);
}
