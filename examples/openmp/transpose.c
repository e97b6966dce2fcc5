// Transposes an n by n matrix in tiles, and writes the result and the loop's time.
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

// Writes a matrix as a NumPy file, whose header has 128 bytes here.
static void save(const char *path, const float *matrix, int n) {
    char text[118];
    snprintf(text, sizeof text, "{'descr': '<f4', 'fortran_order': False, 'shape': (%d, %d)}", n, n);
    FILE *file = fopen(path, "wb");
    fprintf(file, "\x93NUMPY%c%c%c%c%-117s\n", 1, 0, 118, 0, text);
    fwrite(matrix, sizeof *matrix, (size_t)n * n, file);
    fclose(file);
}

int main(int count, char **words) {
    const int n = count > 1 ? atoi(words[1]) : 512;
    float *x = malloc(sizeof *x * n * n), *y = malloc(sizeof *y * n * n);
#pragma omp parallel for
    for (int i = 0; i < n * n; i++) x[i] = i % 1000, y[i] = 0;

    const double start = omp_get_wtime();
#pragma omp parallel for
    for (int top = 0; top < n; top += TILE)
        for (int left = 0; left < n; left += TILE)
            for (int row = top; row < top + TILE && row < n; row++)
                for (int column = left; column < left + TILE && column < n; column++)
                    y[column * n + row] = x[row * n + column];
    const double milliseconds = (omp_get_wtime() - start) * 1e3;

    save("y.npy", y, n);
    FILE *file = fopen("times.json", "w");
    fprintf(file, "{\"time_ms\": %g}\n", milliseconds);
    return fclose(file);
}
