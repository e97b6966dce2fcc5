/* Reads and prints signals, one sample a line. */
#include <stddef.h>

size_t read_samples(const char *path, float *samples, size_t capacity);
void print_samples(const float *samples, size_t count);
