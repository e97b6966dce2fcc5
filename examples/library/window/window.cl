#include <types.h>

// Each element is combined with its two neighbours. The edges repeat.
#define WINDOW(name, result)                                           \
    __kernel void name(__global const REAL *x, __global REAL *out) {   \
        int i = get_global_id(0), last = get_global_size(0) - 1;       \
        REAL a = x[max(i - 1, 0)], b = x[i], c = x[min(i + 1, last)];  \
        out[i] = result;                                               \
    }

WINDOW(apply_blur, (a + 2 * b + c) / 4)
WINDOW(apply_erode, fmin(a, fmin(b, c)))
WINDOW(apply_dilate, fmax(a, fmax(b, c)))
