#include "factor.h"

__kernel void saxpy(int n, __global const float *x, __global float *y) {
    int first = get_global_id(0) * PER_ITEM;
    for (int i = first; i < min(first + PER_ITEM, n); i++) y[i] += FACTOR * x[i];
}
