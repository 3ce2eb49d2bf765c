// Adds each article's low-rank updates to the output of a linear layer, in float32. A row's result
// depends neither on the other rows nor on the number of threads.

#include "kernels.h"

#define ADAPTED_ROWS 8  // Rows that share one pass over an update's weights.

typedef struct {
    const Layer *layer;
    const Segment *segments;
    const float *input;
    float *output;
    size tiles;  // Of ADAPTED_ROWS rows, in the longest segment.
    Pile work;
} Adaptation;

INLINE void adapt_tile(const Layer *layer, const LowRank *update, const float *input, float *output,
                     const int rows) {
    size inputs = layer->inputs, outputs = update->outputs;
    float low[update->rank][ADAPTED_ROWS];
    for (size k = 0; k < update->rank; k++) {
        floats sums[ADAPTED_ROWS] = {0};
        for (size i = 0; i < inputs; i += LANES) {
            floats down = load(update->down + k * inputs + i, inputs - i);
            UNROLL for (int r = 0; r < rows; r++)
                sums[r] += down * load(input + r * inputs + i, inputs - i);
        }
        UNROLL for (int r = 0; r < rows; r++) {
            float sum = 0;
            for (int i = 0; i < LANES; i++) sum += sums[r][i];
            low[k][r] = sum * update->scale;
        }
    }
    output += update->first_output;
    for (size i = 0; i < outputs; i += LANES) {
        floats sums[ADAPTED_ROWS] = {0};
        for (size k = 0; k < update->rank; k++) {
            floats up = load(update->up + k * outputs + i, outputs - i);
            UNROLL for (int r = 0; r < rows; r++) sums[r] += up * low[k][r];
        }
        UNROLL for (int r = 0; r < rows; r++) {
            float *at = output + r * layer->outputs + i;
            store(at, outputs - i, load(at, outputs - i) + sums[r]);
        }
    }
}

static void adapt_share(void *task) {
    Adaptation *t = task;
    for (Share my; my = take(&t->work), my.first < my.end;) {
        const Segment *segment = t->segments + my.first / t->tiles;
        size start = my.first % t->tiles * ADAPTED_ROWS, rows = least(ADAPTED_ROWS, segment->rows - start);
        const float *input = t->input + (segment->first_row + start) * t->layer->inputs;
        float *output = t->output + (segment->first_row + start) * t->layer->outputs;
        for (size at = 0; rows > 0 && at < segment->updates.count; at++) {
            const LowRank *update = segment->updates.each + at;
            UNROLL for (int count = 1; count <= ADAPTED_ROWS; count++)
                if (rows == count) adapt_tile(t->layer, update, input, output, count);
        }
    }
}

void adapt(const Layer *layer, const Segment *segments, size count, const float *input,
           float *output, size threads) {
    Adaptation task = {layer, segments, input, output};
    for (size at = 0; at < count; at++)
        while (task.tiles * ADAPTED_ROWS < segments[at].rows) task.tiles++;
    task.work = (Pile){count * task.tiles, 1};
    if (count) parallel(adapt_share, &task, threads);
}
