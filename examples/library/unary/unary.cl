#include <types.h>

#define UNARY(name, result)                                            \
    __kernel void name(__global const REAL *x, __global REAL *out) {   \
        REAL a = x[get_global_id(0)];                                  \
        out[get_global_id(0)] = result;                                \
    }

UNARY(apply_relu, a > 0 ? a : 0)
UNARY(apply_square, a * a)
UNARY(apply_negate, -a)
UNARY(apply_halve, a / 2)
