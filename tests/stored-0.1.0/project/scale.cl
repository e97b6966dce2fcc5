#include "factor.h"

__kernel void scale(__global const float *x, __global float *y) {
    int first = get_global_id(0) * PER_ITEM;
    for (int i = first; i < first + PER_ITEM; i++) y[i] = FACTOR * x[i];
}
