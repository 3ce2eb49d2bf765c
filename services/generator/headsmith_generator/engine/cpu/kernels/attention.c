// Attention for one sequence, in float32. Queries lie across a vector's lanes, so keys and values
// are read once for all of an article's beams, and softmax needs no shuffle.

#include "kernels.h"

#define WIDE (TILE_VECTORS * LANES)  // The queries that are taken together.

typedef struct {
    const float *data;
    size across, along;  // The strides from one result to the next, and from term to term.
    const float *next;   // The matrix that is read after this one, fetched meanwhile.
} Left;

typedef struct {
    const Attention *task;
    size number;
    Left by_key, by_value;
    float *scratch;
} Head;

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
    if (count < most)
        for (size i = 0; i < count; i++) strip(a, b, terms, out, i, 1, vectors);
    else  // The last strip overlaps the one before it.
        for (size i = 0; i < count; i += most) strip(a, b, terms, out, least(i, count - most), most, vectors);
}

// Adds DeBERTa's two terms for the distance between a query and a key, to one vector of queries.
INLINE void add_distances(const Head *h, size query, const floats *queries, floats *scores,
                          size first, const int count, const int vectors) {
    const Attention *t = h->task;
    size at = h->number * t->distance_keys.head + query - first;
    const float *key = h->by_key.data + first * h->by_key.across;
    floats by_query[4] = {0}, by_key[4] = {0};
    for (size d = 0; d < t->head_size; d++, at += t->distance_keys.row)
        UNROLL for (int k = 0; k < count; k++) {
            by_query[k] += queries[d * vectors] * AT(t->distance_keys.data + at - k);
            by_key[k] += key[k * h->by_key.across + d] * AT(t->distance_queries.data + at - k);
        }
    UNROLL for (int k = 0; k < count; k++)
        scores[(first + k) * vectors] += by_query[k] + by_key[k] * t->scale;
}

INLINE void block(const Head *h, size first, const int vectors) {
    const Attention *t = h->task;
    size head_size = t->head_size, padded = (head_size + LANES - 1) / LANES * LANES;
    size count = least(vectors * LANES, t->query_count - first);
    size keys = t->is_causal ? first + count : t->key_count;
    floats *queries = (floats *)h->scratch, *mixed = queries + padded * vectors;  // [padded, vectors]
    floats *scores = mixed + padded * vectors, square[LANES];                     // [keys, vectors]

    const float *given = t->queries.data + h->number * t->queries.head + first * t->queries.row;
    for (int v = 0; v < vectors; v++)
        for (size d = 0; d < head_size; d += LANES) {
            for (size i = 0, q = v * LANES; i < LANES; i++, q++)
                square[i] = load(given + q * t->queries.row + d, q < count ? head_size - d : 0) * t->scale;
            transpose(square);
            for (int i = 0; i < LANES; i++) queries[(d + i) * vectors + v] = square[i];
        }
    product(h->by_key, queries, head_size, scores, keys, vectors);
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
        floats score = scores[k * vectors + v];
        size query = first + v * LANES;
        if (bias.data)
            score += load(bias.data + h->number * bias.head + k * bias.row + query, count - v * LANES);
        if (is_causal) score = either(lane < (float)(k - query), each(-INFINITY), score);
        peaks[v] = larger(scores[k * vectors + v] = score, peaks[v]);
    }
    for (size k = 0; k < keys; k++) UNROLL for (int v = 0; v < vectors; v++) {
        floats gap = scores[k * vectors + v] - peaks[v];  // Tiny weights would make denormals.
        totals[v] += scores[k * vectors + v] = exponential(gap, -40);
    }
    product(h->by_value, scores, keys, mixed, head_size, vectors);

    float *output = t->output.data + h->number * t->output.head + first * t->output.row;
    for (int v = 0; v < vectors; v++)
        for (size d = 0; d < head_size; d += LANES) {
            floats share = 1 / totals[v];
            for (int i = 0; i < LANES; i++) square[i] = mixed[(d + i) * vectors + v] * share;
            transpose(square);
            for (size i = 0, q = v * LANES; i < LANES && q < count; i++, q++)
                store(output + q * t->output.row + d, head_size - d, square[i]);
        }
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
    const float *next = keys + t->keys.head;
    if (t->query_count > LANES && key_row != width) {
        float *room = scratch + (2 * (width + LANES) + count) * WIDE;
        keys = gathered(keys, key_row, count, width, room);
        next = values = gathered(values, value_row, count, width, room + count * width);
        key_row = value_row = width;
    }
    Head head = {t, number, {keys, key_row, 1, values}, {values, 1, value_row, next}, scratch};
    for (size first = 0; first < t->query_count; first += WIDE) {
        size left = t->query_count - first;
        if (left > WIDE - LANES) block(&head, first, TILE_VECTORS);
        else if (TILE_VECTORS == 3 && left > LANES) block(&head, first, 2);
        else for (size at = first; at < t->query_count; at += LANES) block(&head, at, 1);
    }
}

size attention_scratch(size key_count, size head_size) {
    return (2 * (head_size + LANES) + key_count) * WIDE + (2 * key_count * head_size + 31) / 16 * 16;
}

typedef struct {
    const Attention *attention;
    Pile heads;
} Work;

static void attend_share(void *task) {
    Work *work = task;
    const Attention *t = work->attention;
    float *scratch = t->scratch + omp_get_thread_num() * attention_scratch(t->key_count, t->head_size);
    for (Share my; my = take(&work->heads), my.first < my.end;)
        for (; my.first < my.end; my.first++) attend_head(t, my.first, scratch);
}

void attend(const Attention *task, size threads) {
    Work work = {task, pile_of(task->heads, task->query_count, threads)};
    GOMP_parallel(attend_share, &work, threads, 0);
}
