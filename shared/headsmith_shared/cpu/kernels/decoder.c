// One layer of a decoder-only model, as models/decoder.py defines it, for a decoding step or for a
// run of a prompt's tokens.

#include "step.h"

typedef struct {
    Sublayer attention, feed_forward;
    Norm query_norm, key_norm;  // Of each head. With no weight, there is none.
    size number, heads, key_heads, head_size, activation, uses_positions;
    float scale;
} Block;

typedef struct {
    const Block *block;
    const Step *step;
    const Article *article;
    const float *cos, *sin;  // [the step's rows, head_size], or none.
    float *queries;          // [heads / stack, the article's rows, stack, head_size]
} Heads;

// Gives one head of a row its norm and its position.
static void prepare(const Heads *h, const Norm *norm, float *head, size row, float *output) {
    size width = h->block->head_size, half = width / 2;
    if (norm->weight) norm_row(norm, head, width, head);
    if (!h->cos || !h->block->uses_positions) {
        memcpy(output, head, width * sizeof(float));
        return;
    }
    for (size start = 0; start < width; start += half)
        for (size i = 0, left = half; left > 0; i += LANES, left -= LANES) {
            size at = row * width + start + i;
            // Each product is rounded by itself, as torch does it.
            volatile floats own = load(head + start + i, left) * load(h->cos + at, left);
            volatile floats other = load(head + half - start + i, left) * load(h->sin + at, left);
            store(output + start + i, left, own + other);
        }
}

static float *query_of(const Heads *h, size head, size row) {
    const Article *a = h->article;
    size stacked = (head / a->stack * a->rows + row) * a->stack + head % a->stack;
    return h->queries + stacked * h->block->head_size;
}

static void prepare_share(void *task) {
    const Heads *h = task;
    const Block *b = h->block;
    const Article *a = h->article;
    for (Share my = share_of(a->rows); my.first < my.end; my.first++) {
        size own = my.first, row = a->first_row + own;
        float *made = h->step->made + row * b->attention.in->outputs;
        for (size head = 0; head < b->heads; head++, made += b->head_size)
            prepare(h, &b->query_norm, made, row, query_of(h, head, own));
        for (size head = 0; head < b->key_heads; head++, made += b->head_size)
            prepare(h, &b->key_norm, made, row, place_of(a, b->number, 0, head, own));
        for (size head = 0; head < b->key_heads; head++, made += b->head_size)
            memcpy(place_of(a, b->number, 1, head, own), made, b->head_size * sizeof(float));
    }
}

static void attend_within(Heads *h, size threads) {
    const Block *b = h->block;
    const Article *a = h->article;
    size width = b->heads * b->head_size, count = a->rows * a->stack;
    float *fed = h->step->fed + a->first_row * width;
    parallel(prepare_share, h, threads);
    Matrices queries = {h->queries, count * b->head_size, b->head_size};
    Attention task = {
        .queries = queries,
        .keys = matrices(&a->own, b->number, 0),
        .values = matrices(&a->own, b->number, 1),
        .output = a->stack > 1 ? queries : (Matrices){fed, b->head_size, width},
        .bias = a->bias,
        .heads = b->heads / a->stack,
        .query_count = count,
        .key_count = a->own.tokens,
        .head_size = b->head_size,
        .is_causal = !a->bias.data,
        .group = b->heads / b->key_heads / a->stack,
        .scale = b->scale,
        .scratch = h->step->scratch,
    };
    attend(&task, threads);
    for (size row = 0; a->stack > 1 && row < a->rows; row++)
        for (size head = 0; head < b->heads; head++)
            memcpy(fed + row * width + head * b->head_size, query_of(h, head, row),
                   b->head_size * sizeof(float));
}

static void through_the_layer(void *task) {
    Heads *h = task;
    const Block *b = h->block;
    const Step *s = h->step;
    size threads = omp_get_num_threads();
    enter(s, &b->attention, threads);
    for (h->article = s->articles; h->article < s->articles + s->article_count; h->article++)
        attend_within(h, threads);
    leave(s, &b->attention, threads);
    feed_forward(s, &b->feed_forward, b->activation, threads);
}

// `queries` has room for those of all the step's rows.
void decoder_layer(const Block *block, const Step *step, const float *cos, const float *sin,
                   float *queries, size threads) {
    with_team(through_the_layer, &(Heads){block, step, 0, cos, sin, queries}, threads);
}
