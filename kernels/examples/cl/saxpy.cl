// y = a x + y, with UNROLL elements for each work-item.

#include "span.h"

__kernel void saxpy(float a, __global const float *x, __global float *y) {
    for (size_t i = first_element(); i < first_element() + UNROLL; i++) {
        y[i] += a * x[i];
    }
}
