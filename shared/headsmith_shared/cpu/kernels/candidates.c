// Each row's best next tokens, as decoding/candidates.py defines them, in two passes over logits.

#include "kernels.h"

#define BLOCK (16 * LANES)  // Tokens that are skipped together if none is good enough.

typedef struct {
    const float *logits;  // [rows, vocabulary]
    size rows, vocabulary, depth, most_asked;
    // For each row: the address of its mask or 0, and where its amounts and asked tokens end.
    const size (*rules)[3];
    const size *tokens, *asked;
    const float *amounts;  // One for each of `tokens`.
    float *table;          // [rows, 3 × depth + 1 + most_asked], of zeros.
} Choice;

// Keeps the best `depth`, best first. Of equals, the one offered first stays ahead.
INLINE void offer(float *tokens, float *scores, size depth, size token, float score) {
    size at = depth - 1;
    if (!(score > scores[at])) return;
    for (; at > 0 && score > scores[at - 1]; at--) scores[at] = scores[at - 1], tokens[at] = tokens[at - 1];
    scores[at] = score, tokens[at] = token;
}

INLINE floats logits_at(const float *row, size left) {
    if (left >= LANES) return AT(row);
    return either(lane_numbers() < (int)left, load(row, left), each(-INFINITY));
}

static void choose(const Choice *c, size row) {
    size count = c->vocabulary, depth = c->depth;
    const float *logits = c->logits + row * count;
    float *tokens = c->table + row * (3 * depth + 1 + c->most_asked), *scores = tokens + depth;
    float *log_probs = scores + depth, *entropy = log_probs + depth, *asked = entropy + 1;

    size blocks = (count + BLOCK - 1) / BLOCK;
    floats by_block[blocks], peaks = each(-INFINITY), totals = {0}, moments = {0};
    for (size block = 0; block < blocks; block++) {
        floats most = each(-INFINITY);
        UNROLL for (int i = 0; i < BLOCK; i += LANES) {
            __builtin_prefetch(logits + block * BLOCK + i + 1024);
            most = larger(logits_at(logits + block * BLOCK + i, count - block * BLOCK - i), most);
        }
        peaks = larger(by_block[block] = most, peaks);
    }
    float peak = largest(peaks);
    for (size i = 0; i < count; i += LANES) {
        floats gap = larger(each(-99), logits_at(logits + i, count - i) - peak);
        floats weight = exponential(gap, -80);
        totals += weight, moments += weight * gap;
    }
    double total = 0, moment = 0;
    for (int i = 0; i < LANES; i++) total += totals[i], moment += moments[i];
    float excess = log(total);
    *entropy = log(total) - moment / total;

    const uint8_t *banned = (const uint8_t *)c->rules[row][0];
    size first = row ? c->rules[row - 1][1] : 0, end = c->rules[row][1];
    for (size at = 0; at < depth; at++) scores[at] = -INFINITY;
    for (size at = first; at < end; at++) {
        size token = c->tokens[at];
        float score = logits[token] - peak - excess + c->amounts[at];
        if (!banned || !banned[token]) offer(tokens, scores, depth, token, score > 0 ? 0 : score);
    }
    for (size block = 0; block < blocks; block++) {
        floats most = by_block[block] - peak - excess;
        if (!any_above(most, scores[depth - 1])) continue;
        for (int lane = 0; lane < LANES; lane++)
            for (size token = block * BLOCK + lane;
                 most[lane] > scores[depth - 1] && token < least((block + 1) * BLOCK, count); token += LANES) {
                float score = logits[token] - peak - excess;
                if (!(score > scores[depth - 1]) || (banned && banned[token])) continue;
                size at = first;
                while (at < end && c->tokens[at] != token) at++;
                if (at == end) offer(tokens, scores, depth, token, score);
            }
    }
    for (size at = 0; at < depth; at++) log_probs[at] = logits[(size)tokens[at]] - peak - excess;
    for (size at = row ? c->rules[row - 1][2] : 0; at < c->rules[row][2]; at++)
        *asked++ = logits[c->asked[at]] - peak - excess;
}

static void choose_share(void *task) {
    const Choice *c = task;
    for (Share my = share_of(c->rows); my.first < my.end; my.first++) choose(c, my.first);
}

void best_tokens(const Choice *choice, size threads) {
    parallel(choose_share, (void *)choice, threads);
}
