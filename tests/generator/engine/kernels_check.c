// The kernels beside plain loops, with no Python, so that an emulator can run another processor's
// build. It prints the relative error of a product, of attention and of an activation.

#include <stdio.h>
#include <stdlib.h>

#include "attention.c"
#include "candidates.c"  // Only compiled here.
#include "linear.c"
#include "lora.c"
#include "rows.c"
#include "t5.c"  // Only compiled here.
#include "team.c"

void GOMP_parallel(void (*work)(void *), void *task, unsigned threads, unsigned flags) { work(task); }
void GOMP_barrier(void) {}
int omp_get_thread_num(void) { return 0; }
int omp_get_num_threads(void) { return 1; }

enum { ROWS = 23, IN = 200, DEPTH = 256, OUT = 37, ROOM = 1 << 16 };
static double missed, whole;

static void *zeros(void) { return calloc(ROOM, sizeof(float)); }

static float *noise(float middle) {
    float *values = zeros();
    for (int i = 0; i < ROOM; i++) values[i] = middle + drand48() - 0.5;
    return values;
}

static void compare(double found, double exact) {
    missed += (found - exact) * (found - exact), whole += exact * exact;
}

static void report(void) {
    printf("%g\n", sqrt(missed / whole));
    missed = whole = 0;
}

static double inner(const float *a, const float *b) {
    double sum = 0;
    for (int i = 0; i < IN; i++) sum += a[i] * b[i];
    return sum;
}

int main(void) {
    float *x = noise(0), *w = noise(0), *v = noise(0), *out = zeros();
    Layer layer = {IN, OUT, DEPTH, zeros(), noise(2), zeros(), zeros(), zeros(), noise(0)};
    pack(&layer, w, 1);
    multiply(&layer, x, ROWS, zeros(), out, 1);
    for (int r = 0; r < ROWS; r++)
        for (int c = 0; c < OUT; c++)
            compare(out[r * OUT + c], inner(x + r * IN, w + c * IN) + layer.bias[c]);
    report();

    attend(&(Attention){{x, 0, IN}, {w, 0, IN}, {v, 0, IN}, {out, 0, IN}, .heads = 1,
                        .query_count = ROWS, .key_count = ROWS, .head_size = IN, .is_causal = 1,
                        .group = 1, .scale = 1, .scratch = zeros()},
           1);
    for (int r = 0; r < ROWS; r++)
        for (int d = 0; d < IN; d++) {
            double sum = 0, total = 0;
            for (int k = 0; k <= r; k++) {
                double weight = exp(inner(x + r * IN, w + k * IN));
                sum += weight * v[k * IN + d], total += weight;
            }
            compare(out[r * IN + d], sum / total);
        }
    report();

    activate(x, ROWS, OUT, GELU_TANH, 0, out, 1);
    for (int i = 0; i < ROWS * OUT; i++)
        compare(out[i], x[i] * (1 + tanh(sqrt(2 / M_PI) * (x[i] + 0.044715 * pow(x[i], 3)))) / 2);
    report();
}
