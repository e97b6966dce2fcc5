/* Calls three shipped targets at 200 seeded sizes, from four threads. Small integers keep every sum exact. */
#include <pthread.h>

#include "gemm.h"
#include "scale.h"
#include "sum.h"

enum { MOST = 60000, SIDE = 90 };
static scale_t *scale;
static sum_t *sum;
static gemm_t *gemm;

static int draw(unsigned *state, int most) { return 1 + (int)((*state = *state * 1664525u + 1013904223u) >> 8) % most; }

static void *try_sizes(void *seed) {
    unsigned *state = (unsigned *)seed;
    float *x = (float *)malloc(2 * MOST * sizeof *x), *y = x + MOST;
    for (int round = 0; round < 50; round++) {
        const int count = draw(state, round % 2 ? MOST : 300), m = draw(state, SIDE), n = draw(state, SIDE), k = draw(state, SIDE);
        float total = 0;
        for (int i = 0; i < MOST; i++) x[i] = (float)draw(state, 9), y[i] = -1;
        cl_mem in = buffer(x, MOST * sizeof *x), out = buffer(y, MOST * sizeof *y);

        assert(scale_run(scale, in, out, count) == 0);
        assert(!!strstr(scale_choice(scale, count), "WIDTH=4") == (count % 4 == 0));
        fetch(out, y, MOST * sizeof *y);
        for (int i = 0; i < MOST; i++) assert(y[i] == (i < count ? 2 * x[i] : -1));

        assert(sum_run(sum, in, out, count) == 0);
        fetch(out, y, sizeof *y);
        for (int i = 0; i < count; i++) total += x[i];
        assert(*y == total);

        assert(gemm_run(gemm, in, in, out, m, n, k) == 0);
        fetch(out, y, MOST * sizeof *y);
        for (int at = 0; at < m * n; at++) {
            for (int i = 0; i < k; i++) y[at] -= x[at / n * k + i] * x[i * n + at % n];
            assert(y[at] == 0);
        }
        assert(scale_run(scale, in, out, MOST + 1) == SCALE_BAD_BUFFER && scale_run(scale, in, out, -4) == SCALE_NO_VARIANT);
        clReleaseMemObject(in), clReleaseMemObject(out);
    }
    free(x);
    return 0;
}

int main(void) {
    unsigned seeds[] = {1, 2, 3, 4};
    pthread_t threads[4];
    start(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    scale = scale_open(queue), sum = sum_open(queue), gemm = gemm_open(queue);
    for (int at = 0; at < 4; at++) pthread_create(&threads[at], 0, try_sizes, &seeds[at]);
    for (int at = 0; at < 4; at++) pthread_join(threads[at], 0);
    scale_close(scale), sum_close(sum), gemm_close(gemm);
    return 0;
}
