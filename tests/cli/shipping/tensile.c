/* Multiplies column-major batches with gaps between their columns, in all four transpositions. */
#include "seed.h"

enum { LD = 150, BATCH = 2, ALL = LD * LD * BATCH };
static double a[ALL], b[ALL], c[ALL], d[ALL];

int main(void) {
    int (*const functions[])(seed_t *, cl_mem, cl_mem, cl_mem, cl_mem, int64_t, int64_t, int64_t, int64_t, int64_t, int64_t, int64_t, int64_t, double, double) = {
        seed_Cijk_Ailk_Bljk_DB_run, seed_Cijk_Ailk_Bjlk_DB_run, seed_Cijk_Alik_Bljk_DB_run, seed_Cijk_Alik_Bjlk_DB_run};
    const int sizes[][3] = {{128, 128, 64}, {131, 77, 45}, {5, 149, 3}, {1, 1, 1}};
    start(0);
    seed_t *seed = seed_open(queue);
    for (int i = 0; i < ALL; i++) a[i] = i % 7, b[i] = i % 11, c[i] = i % 13;
    cl_mem on_device[] = {buffer(a, sizeof a), buffer(b, sizeof b), buffer(c, sizeof c), buffer(d, sizeof d)};
    for (int round = 0; round < 16; round++) {
        const int m = sizes[round / 4][0], n = sizes[round / 4][1], k = sizes[round / 4][2], turn_a = round & 2, turn_b = round & 1;
        assert(functions[round % 4](seed, on_device[0], on_device[1], on_device[2], on_device[3], m, n, BATCH, k, LD, LD, LD, LD, 3, -2) == 0);
        fetch(on_device[3], d, sizeof d);
        for (int at = 0; at < m * n * BATCH; at++) {
            const int i = at % m, j = at / m % n, batch = at / m / n, place = i + LD * (j + n * batch);
            double sum = 0;
            for (int l = 0; l < k; l++)
                sum += a[turn_a ? l + LD * (i + m * batch) : i + LD * (l + k * batch)] * b[turn_b ? j + LD * (l + k * batch) : l + LD * (j + n * batch)];
            assert(d[place] == 3 * sum - 2 * c[place]);
        }
    }
    seed_close(seed);
    return 0;
}
