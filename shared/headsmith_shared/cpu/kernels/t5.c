// A decoding step through all of T5's layers, as t5/layers.py defines them.

#include "step.h"

typedef struct {
    Sublayer self_attention, cross_attention, feed_forward;
} Block;

typedef struct {
    const Block *blocks;
    size layers, heads, head_size, activation;
} Decoder;

// Stores the keys and values that follow the queries in each of the article's rows.
static void keep(const Decoder *d, const Step *s, const Article *a, size layer) {
    for (size kind = 0; kind < 2; kind++)
        for (size row = 0; row < a->rows; row++)
            for (size head = 0; head < d->heads; head++)
                memcpy(place_of(a, layer, kind, head, row),
                       s->made + (((a->first_row + row) * 3 + 1 + kind) * d->heads + head) * d->head_size,
                       d->head_size * sizeof(float));
}

// The queries begin rows of `made` that are `parts` times as wide as they are.
static void attend_to(const Decoder *d, const Step *s, const Article *a, size parts,
                      const Stored *stored, size layer, Matrices bias, size threads) {
    size width = d->heads * d->head_size;
    Attention task = {
        .queries = {s->made + a->first_row * parts * width, d->head_size, parts * width},
        .keys = matrices(stored, layer, 0),
        .values = matrices(stored, layer, 1),
        .output = {s->fed + a->first_row * width, d->head_size, width},
        .bias = bias,
        .heads = d->heads,
        .query_count = a->rows,
        .key_count = stored->tokens,
        .head_size = d->head_size,
        .group = 1,
        .scale = 1,
        .scratch = s->scratch,
    };
    attend(&task, threads);
}

typedef struct {
    const Decoder *decoder;
    const Step *step;
} Task;

static void through_the_layers(void *task) {
    const Decoder *d = ((Task *)task)->decoder;
    const Step *s = ((Task *)task)->step;
    size threads = omp_get_num_threads();
    const Article *first = s->articles, *end = first + s->article_count;
    for (size layer = 0; layer < d->layers; layer++) {
        const Block *block = d->blocks + layer;

        enter(s, &block->self_attention, threads);
        for (const Article *a = first; a < end; a++) {
            keep(d, s, a, layer);
            attend_to(d, s, a, 3, &a->own, layer, a->bias, threads);
        }
        leave(s, &block->self_attention, threads);

        enter(s, &block->cross_attention, threads);
        for (const Article *a = first; a < end; a++)
            attend_to(d, s, a, 1, &a->prompt, layer, (Matrices){0}, threads);
        leave(s, &block->cross_attention, threads);

        feed_forward(s, &block->feed_forward, d->activation, threads);
    }
}

void t5_step(const Decoder *decoder, const Step *step, size threads) {
    with_team(through_the_layers, &(Task){decoder, step}, threads);
}
