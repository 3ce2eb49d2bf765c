// A decoding step through all of T5's layers. It makes the calls that t5/layers.py would make, and
// gives the same bits, but for an adapter's rounding. For a step's few rows, the Python between
// them takes about 30% of the time.

#include "kernels.h"

typedef struct {
    const float *norm;
    const Layer *in, *out;
    size number;  // Of `in`, among the decoder's linear layers. `out` has the next.
} Sublayer;

typedef struct {
    Sublayer self_attention, cross_attention, feed_forward;
} Block;

typedef struct {
    const Block *blocks;
    size layers, heads, head_size, activation, is_gated;
    float epsilon;
} Decoder;

typedef struct {
    float *data;  // [layers, keys and values, heads, tokens, head_size]
    size layer, kind, head, row;  // Strides.
    size tokens;
} Stored;

typedef struct {
    size first_row, rows;
    Stored own, prompt;  // Its own tokens end with the places for these rows.
    Matrices bias;
} Article;

typedef struct {
    size first_row, rows;
    const Updates *by_layer;
} Adapted;

typedef struct {
    const Decoder *decoder;
    const Article *articles;
    const Adapted *adapted;
    size article_count, adapted_count, rows;
    float *hidden;      // [rows, width], which the step adds to.
    float *made, *fed;  // What a linear layer makes, and what the next is fed. Either holds any.
    void *scratch;      // Enough for any product or attention.
} Step;

static Matrices matrices(const Stored *stored, size layer, size kind) {
    float *data = stored->data + layer * stored->layer + kind * stored->kind;
    return (Matrices){data, stored->head, stored->row};
}

// Stores the keys and values that follow the queries in each of the article's rows.
static void keep(const Step *s, const Article *a, size layer) {
    size heads = s->decoder->heads, head_size = s->decoder->head_size;
    for (size kind = 0; kind < 2; kind++) {
        Matrices home = matrices(&a->own, layer, kind);
        for (size row = 0; row < a->rows; row++)
            for (size head = 0; head < heads; head++)
                memcpy(home.data + head * home.head + (a->own.tokens - a->rows + row) * home.row,
                       s->made + (((a->first_row + row) * 3 + 1 + kind) * heads + head) * head_size,
                       head_size * sizeof(float));
    }
}

// The queries begin rows of `made` that are `parts` times as wide as they are.
static void attend_to(const Step *s, const Article *a, size parts, const Stored *stored, size layer,
                    Matrices bias, size threads) {
    size heads = s->decoder->heads, head_size = s->decoder->head_size, width = heads * head_size;
    Attention task = {
        .queries = {s->made + a->first_row * parts * width, head_size, parts * width},
        .keys = matrices(stored, layer, 0),
        .values = matrices(stored, layer, 1),
        .output = {s->fed + a->first_row * width, head_size, width},
        .bias = bias,
        .heads = heads,
        .query_count = a->rows,
        .key_count = stored->tokens,
        .head_size = head_size,
        .group = 1,
        .scale = 1,
        .scratch = s->scratch,
    };
    attend(&task, threads);
}

static void linear(const Step *s, const Layer *layer, size number, size threads) {
    multiply(layer, s->fed, s->rows, s->scratch, s->made, threads);
    Segment segments[s->adapted_count + 1];
    for (size at = 0; at < s->adapted_count; at++) {
        const Adapted *a = s->adapted + at;
        segments[at] = (Segment){a->first_row, a->rows, a->by_layer[number]};
    }
    adapt(layer, segments, s->adapted_count, s->fed, s->made, threads);
}

static void enter(const Step *s, const Sublayer *part, size threads) {
    rms_norm(s->hidden, s->rows, part->in->inputs, part->norm, s->decoder->epsilon, s->fed, threads);
    linear(s, part->in, part->number, threads);
}

static void leave(const Step *s, const Sublayer *part, size threads) {
    linear(s, part->out, part->number + 1, threads);
    for (size i = 0; i < s->rows * part->out->outputs; i++) s->hidden[i] += s->made[i];
}

void t5_step(const Step *s, size threads) {
    const Decoder *d = s->decoder;
    const Article *first = s->articles, *end = first + s->article_count;
    for (size layer = 0; layer < d->layers; layer++) {
        const Block *block = d->blocks + layer;

        enter(s, &block->self_attention, threads);
        for (const Article *a = first; a < end; a++) {
            keep(s, a, layer);
            attend_to(s, a, 3, &a->own, layer, a->bias, threads);
        }
        leave(s, &block->self_attention, threads);

        enter(s, &block->cross_attention, threads);
        for (const Article *a = first; a < end; a++)
            attend_to(s, a, 1, &a->prompt, layer, (Matrices){0}, threads);
        leave(s, &block->cross_attention, threads);

        enter(s, &block->feed_forward, threads);
        size inner = block->feed_forward.out->inputs;
        activate(s->made, s->rows, inner, d->activation, d->is_gated, s->fed, threads);
        leave(s, &block->feed_forward, threads);
    }
}
