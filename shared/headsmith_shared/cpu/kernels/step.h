// What the steps of t5.c and decoder.c share. Each makes the calls that its model's Python would
// make, and gives the same bits, but for the rounding of an adapter or of a layer norm. For a step's
// few rows, the Python between those calls takes a fifth of the time or more.

#pragma once
#include "kernels.h"

typedef struct {
    float *data;  // [layers, keys and values, heads, tokens, head_size]
    size layer, kind, head, row;  // Strides.
    size tokens;
} Stored;

typedef struct {
    size first_row, rows;
    Stored own, prompt;  // Its own tokens end with the places for these rows.
    size stack;          // How many heads of queries attend as one, so that few rows fill a vector.
    Matrices bias;       // [heads, tokens, rows × stack]. With none, attention is causal.
} Article;

typedef struct {
    size first_row, rows;
    const Updates *by_layer;
} Adapted;

typedef struct {
    const Article *articles;
    const Adapted *adapted;
    size article_count, adapted_count, rows;
    float *hidden;      // [rows, width], which the step adds to.
    float *made, *fed;  // What a linear layer makes, and what the next is fed. Either holds any.
    void *scratch;      // Enough for any product or attention.
} Step;

typedef struct {
    Norm norm;
    const Layer *in, *out;
    size number;  // Of `in`, among the model's linear layers. `out` has the next.
} Sublayer;

static inline Matrices matrices(const Stored *stored, size layer, size kind) {
    float *data = stored->data + layer * stored->layer + kind * stored->kind;
    return (Matrices){data, stored->head, stored->row};
}

// Where the key or value of one of the article's rows is kept.
static inline float *place_of(const Article *a, size layer, size kind, size head, size row) {
    Matrices home = matrices(&a->own, layer, kind);
    return home.data + head * home.head + (a->own.tokens - a->rows + row) * home.row;
}

static inline void linear(const Step *s, const Layer *layer, size number, size threads) {
    multiply(layer, s->fed, s->rows, s->scratch, s->made, threads);
    Segment segments[s->adapted_count + 1];
    for (size at = 0; at < s->adapted_count; at++) {
        const Adapted *a = s->adapted + at;
        segments[at] = (Segment){a->first_row, a->rows, a->by_layer[number]};
    }
    adapt(layer, segments, s->adapted_count, s->fed, s->made, threads);
}

static inline void enter(const Step *s, const Sublayer *part, size threads) {
    norm_rows(&part->norm, s->hidden, s->rows, part->in->inputs, s->fed, threads);
    linear(s, part->in, part->number, threads);
}

static inline void leave(const Step *s, const Sublayer *part, size threads) {
    linear(s, part->out, part->number + 1, threads);
    add_rows(s->made, s->rows, part->out->outputs, s->hidden, threads);
}

static inline void feed_forward(const Step *s, const Sublayer *part, size activation, size threads) {
    size inner = part->out->inputs;
    enter(s, part, threads);
    activate(s->made, s->rows, inner, activation, part->in->outputs > inner, s->fed, threads);
    leave(s, part, threads);
}
