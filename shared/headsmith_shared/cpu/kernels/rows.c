// Work on one row at a time. torch's own versions take several passes, and may round an element
// differently according to where the split between threads falls.

#include "kernels.h"

typedef struct {
    const float *input;
    float *output;
    size rows, width;  // Of the output.
    const Norm *norm;
    size activation, is_gated;
} Rows;

INLINE float total(floats values) {
    float sum = 0;
    for (int i = 0; i < LANES; i++) sum += values[i];
    return sum;
}

void norm_row(const Norm *norm, const float *input, size width, float *output) {
    floats sums = {0}, squares = {0};
    for (size i = 0; norm->bias && i < width; i += LANES) sums += load(input + i, width - i);
    float mean = total(sums) / width;
    for (size i = 0, left = width; left > 0; i += LANES, left -= LANES) {
        floats centred = either(lane_numbers() < (int)left, load(input + i, left) - mean, each(0));
        squares += centred * centred;
    }
    float scale = 1 / sqrtf(total(squares) / width + norm->epsilon);
    for (size i = 0, left = width; left > 0; i += LANES, left -= LANES) {
        floats result = (load(input + i, left) - mean) * scale * load(norm->weight + i, left);
        if (norm->bias) result += load(norm->bias + i, left);
        store(output + i, left, result);
    }
}

static void norm_share(void *task) {
    const Rows *t = task;
    for (Share my = share_of(t->rows); my.first < my.end; my.first++)
        norm_row(t->norm, t->input + my.first * t->width, t->width, t->output + my.first * t->width);
}

void norm_rows(const Norm *norm, const float *input, size rows, size width, float *output,
               size threads) {
    parallel(norm_share, &(Rows){input, output, rows, width, norm}, threads);
}

static void add_share(void *task) {
    const Rows *t = task;
    Share my = share_of(t->rows);
    for (size i = my.first * t->width; i < my.end * t->width; i++) t->output[i] += t->input[i];
}

void add_rows(const float *input, size rows, size width, float *sums, size threads) {
    parallel(add_share, &(Rows){input, sums, rows, width}, threads);
}

enum { RELU, GELU_TANH, SILU, GELU };

// Formula 26.2.17 of Abramowitz and Stegun, which is within 1e-7.
INLINE floats normal_distribution(floats x) {
    floats t = 1 / (1 + .2316419f * larger(x, -x));
    floats series = .31938153f + t * (-.356563782f + t * (1.781477937f + t * (-1.821255978f + t * 1.330274429f)));
    floats tail = .39894228f * exponential(-.5f * x * x, -40) * t * series;
    return either(x < 0, tail, 1 - tail);
}

INLINE floats activation(size kind, floats x) {
    if (kind == RELU) return either(x < 0, each(0), x);
    if (kind == GELU) return x * normal_distribution(x);
    floats logit = x;
    if (kind == GELU_TANH) logit *= 1.59576912f + 0.0713548163f * x * x;  // (1 + tanh y) / 2 = sigmoid 2y
    return x / (1 + exponential(-larger(each(-40), logit), -87));
}

static void activate_share(void *task) {
    const Rows *t = task;
    for (Share my = share_of(t->rows); my.first < my.end; my.first++) {
        const float *input = t->input + my.first * t->width * (t->is_gated ? 2 : 1);
        for (size i = 0, left = t->width; left > 0; i += LANES, left -= LANES) {
            __builtin_prefetch(input + i + 512), __builtin_prefetch(input + t->width + i + 512);
            floats result = activation(t->activation, load(input + i, left));
            if (t->is_gated) result *= load(input + t->width + i, left);
            store(t->output + my.first * t->width + i, left, result);
        }
    }
}

void activate(const float *input, size rows, size width, size activation, size is_gated, float *output,
              size threads) {
    Rows task = {input, output, rows, width, .activation = activation, .is_gated = is_gated};
    parallel(activate_share, &task, threads);
}
