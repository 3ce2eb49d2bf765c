// Attention for one sequence, in float32. Queries lie across a vector's lanes, so keys and values
// are read once for all of an article's beams, and softmax needs no shuffle.

#include "kernels.h"

#define WIDE (TILE_VECTORS * LANES)  // The queries that are taken together.

#define MIXED_VECTORS (LANES == 8 ? 2 : 4)  // With MIXED_ROWS, these fill the registers.
#define MIXED_ROWS (LANES == 4 ? 4 : 6)

typedef struct {
    const Attention *task;
    size number;
    const float *keys, *values;
    size key_row, value_row;
    float *scratch;
} Head;

// The scores [keys, vectors] of `count` keys from `first`, with the queries [head_size, vectors].
INLINE void score(const Head *h, const floats *queries, floats *scores, size first, const int count,
                  const int vectors, const size row, const size head_size) {
    floats sums[8][TILE_VECTORS] = {0};
    const float *key = h->keys + first * row, *value = h->values + first * h->value_row;
    _Pragma("GCC unroll 2") for (size d = 0; d < head_size; d++, queries += vectors) {
        // A decode step waits for memory, so it fetches the values and the later keys meanwhile.
        if (vectors < TILE_VECTORS)
            __builtin_prefetch(d % 2 ? value + d * count : key + (2 * row + d) * count, 0, 2);
        UNROLL for (int k = 0; k < count; k++) UNROLL for (int v = 0; v < vectors; v++)
            sums[k][v] += key[k * row + d] * queries[v];
    }
    UNROLL for (int k = 0; k < count; k++) UNROLL for (int v = 0; v < vectors; v++)
        scores[(first + k) * vectors + v] = sums[k][v];
}

// The output of `count` queries, from their weights [keys, width]. It does the channels from `d`.
INLINE void mix(const Head *h, const float *weights, size width, size keys, const float *totals,
                float *output, size d, const int count, const size channels) {
    floats sums[MIXED_ROWS][MIXED_VECTORS] = {0};
    const float *value = h->values + d;
    for (size k = 0; k < keys; k++, value += h->value_row, weights += width)
        UNROLL for (int v = 0; v < MIXED_VECTORS; v++) {
            floats part = load(value + v * LANES, channels - v * LANES);
            UNROLL for (int q = 0; q < count; q++) sums[q][v] += weights[q] * part;
        }
    UNROLL for (int q = 0; q < count; q++) UNROLL for (int v = 0; v < MIXED_VECTORS; v++)
        store(output + q * h->task->output.row + d + v * LANES, channels - v * LANES,
              sums[q][v] * (1 / totals[q]));
}

static void mix_block(const Head *h, const float *weights, size width, size keys, const float *totals,
                      size first, size count) {
    const Attention *t = h->task;
    const size whole = MIXED_VECTORS * LANES;
    float *output = t->output.data + h->number * t->output.head + first * t->output.row;
    for (size q = 0, rows; q < count; q += rows, output += rows * t->output.row) {
        size tiles = (count - q + MIXED_ROWS - 1) / MIXED_ROWS, d = 0;
        rows = (count - q + tiles - 1) / tiles;
        for (; d + whole <= t->head_size; d += whole) UNROLL for (int n = 1; n <= MIXED_ROWS; n++)
            if (n == rows) mix(h, weights + q, width, keys, totals + q, output, d, n, whole);
        for (size r = 0; d < t->head_size && r < rows; r++)
            mix(h, weights + q + r, width, keys, totals + q + r, output + r * t->output.row, d, 1,
                t->head_size - d);
    }
}

// Adds DeBERTa's two terms for the distance between a query and a key, to one vector of queries.
INLINE void add_distances(const Head *h, size query, const floats *queries, floats *scores,
                          size first, const int count, const int vectors) {
    const Attention *t = h->task;
    size at = h->number * t->distance_keys.head + query - first;
    const float *key = h->keys + first * h->key_row;
    floats by_query[4] = {0}, by_key[4] = {0};
    for (size d = 0; d < t->head_size; d++, at += t->distance_keys.row)
        UNROLL for (int k = 0; k < count; k++) {
            by_query[k] += queries[d * vectors] * AT(t->distance_keys.data + at - k);
            by_key[k] += key[k * h->key_row + d] * AT(t->distance_queries.data + at - k);
        }
    UNROLL for (int k = 0; k < count; k++)
        scores[(first + k) * vectors] += by_query[k] + by_key[k] * t->scale;
}

INLINE void block(const Head *h, size first, const int vectors) {
    const Attention *t = h->task;
    size head_size = t->head_size, padded = (head_size + LANES - 1) / LANES * LANES;
    size count = least(vectors * LANES, t->query_count - first);
    size earlier = t->key_count - t->query_count;  // If causal, the queries are the last tokens.
    size keys = t->is_causal ? earlier + first + count : t->key_count;
    floats *queries = (floats *)h->scratch, square[LANES];  // [padded, vectors]
    floats *scores = queries + padded * vectors;            // [keys, vectors]

    const float *given = t->queries.data + h->number * t->queries.head + first * t->queries.row;
    for (int v = 0; v < vectors; v++)
        for (size d = 0; d < head_size; d += LANES) {
            for (size i = 0, q = v * LANES; i < LANES; i++, q++)
                square[i] = load(given + q * t->queries.row + d, q < count ? head_size - d : 0) * t->scale;
            transpose(square);
            for (int i = 0; i < LANES; i++) queries[(d + i) * vectors + v] = square[i];
        }
    const int most = vectors == 1 ? 8 : TILE_ROWS;
    for (size k = 0; k < keys; k += keys < most ? 1 : most) {
        size at = least(k, keys - most);  // The last keys overlap those before them.
        if (keys < most) score(h, queries, scores, k, 1, vectors, h->key_row, head_size);
        // As a constant, a usual size of head makes every address a simple one.
        else if (h->key_row == 64 && head_size == 64) score(h, queries, scores, at, most, vectors, 64, 64);
        else if (h->key_row == 128 && head_size == 128) score(h, queries, scores, at, most, vectors, 128, 128);
        else score(h, queries, scores, at, most, vectors, h->key_row, head_size);
    }
    for (int v = 0; t->distance_keys.data && v < vectors; v++) {
        size k = 0, query = first + v * LANES;
        for (; k + 4 <= keys; k += 4) add_distances(h, query, queries + v, scores + v, k, 4, vectors);
        for (; k < keys; k++) add_distances(h, query, queries + v, scores + v, k, 1, vectors);
    }

    floats peaks[TILE_VECTORS], totals[TILE_VECTORS] = {0}, lane;
    const Matrices bias = t->bias;
    const int is_causal = t->is_causal;
    for (int i = 0; i < LANES; i++) lane[i] = i;
    for (int v = 0; v < vectors; v++) peaks[v] = each(-INFINITY);
    for (size k = 0; k < keys; k++) UNROLL for (int v = 0; v < vectors; v++) {
        floats sum = scores[k * vectors + v];
        size query = first + v * LANES;
        if (bias.data)
            sum += load(bias.data + h->number * bias.head + k * bias.row + query, count - v * LANES);
        if (is_causal) sum = either(lane < (float)(k - earlier - query), each(-INFINITY), sum);
        peaks[v] = larger(scores[k * vectors + v] = sum, peaks[v]);
    }
    for (size k = 0; k < keys; k++) UNROLL for (int v = 0; v < vectors; v++) {
        floats gap = scores[k * vectors + v] - peaks[v];  // Tiny weights would make denormals.
        totals[v] += scores[k * vectors + v] = exponential(gap, -40);
    }
    mix_block(h, (float *)scores, vectors * LANES, keys, (float *)totals, first, count);
}

// Rows that lie a multiple of the page size apart evict each other from the cache.
static const float *gathered(const float *rows, size stride, size count, size width, float *room) {
    for (size row = 0; row < count; row++)
        for (size d = 0; d < width; d += LANES) {
            __builtin_prefetch(rows + (row + 8) * stride + d);
            store(room + row * width + d, width - d, load(rows + row * stride + d, width - d));
        }
    return room;
}

static void attend_head(const Attention *t, size number, float *scratch) {
    size count = t->key_count, width = t->head_size, key_row = t->keys.row, value_row = t->values.row;
    const float *keys = t->keys.data + number / t->group * t->keys.head;
    const float *values = t->values.data + number / t->group * t->values.head;
    if (t->query_count > LANES && key_row != width) {
        float *room = scratch + (width + LANES + count) * WIDE;
        keys = gathered(keys, key_row, count, width, room);
        values = gathered(values, value_row, count, width, room + count * width);
        key_row = value_row = width;
    }
    Head head = {t, number, keys, values, key_row, value_row, scratch};
    for (size first = 0; first < t->query_count; first += WIDE) {
        size left = t->query_count - first;
        if (left > WIDE - LANES) block(&head, first, TILE_VECTORS);
        else if (TILE_VECTORS == 3 && left > LANES) block(&head, first, 2);
        else for (size at = first; at < t->query_count; at += LANES) block(&head, at, 1);
    }
}

size attention_scratch(size key_count, size head_size) {
    return (head_size + LANES + key_count) * WIDE + (2 * key_count * head_size + 31) / 16 * 16;
}

typedef struct {
    const Attention *attention;
    Pile heads;
} Heads;

static void attend_share(void *task) {
    Heads *work = task;
    const Attention *t = work->attention;
    float *scratch = t->scratch + omp_get_thread_num() * attention_scratch(t->key_count, t->head_size);
    for (Share my; my = take(&work->heads), my.first < my.end;)
        for (; my.first < my.end; my.first++) attend_head(t, my.first, scratch);
}

void attend(const Attention *task, size threads) {
    Heads work = {task, pile_of(task->heads, task->query_count, threads)};
    parallel(attend_share, &work, threads);
}
