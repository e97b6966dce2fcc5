#include <types.h>

#define BINARY(name, result)                                                                  \
    __kernel void name(__global const REAL *x, __global const REAL *y, __global REAL *out) {  \
        REAL a = x[get_global_id(0)], b = y[get_global_id(0)];                                \
        out[get_global_id(0)] = result;                                                       \
    }

BINARY(apply_add, a + b)
BINARY(apply_sub, a - b)
BINARY(apply_mul, a * b)
BINARY(apply_max, fmax(a, b))
