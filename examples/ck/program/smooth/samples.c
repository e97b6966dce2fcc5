#include "samples.h"

#include <stdio.h>

#include "format.h"

size_t read_samples(const char *path, float *samples, size_t capacity) {
    size_t count = 0;
    FILE *file = fopen(path, "r");
    if (!file) return 0;
    while (count < capacity && fscanf(file, "%f", &samples[count]) == 1) count++;
    fclose(file);
    return count;
}

void print_samples(const float *samples, size_t count) {
    for (size_t i = 0; i < count; i++) printf(SAMPLE_FORMAT, samples[i]);
}
