// A three-point blur. x has one more element on each side than y.

// graphrun defines GROUP and PER_ITEM for each variant.
__kernel void blur(__global const float *x, __global float *y) {
    size_t first = get_group_id(0) * GROUP * PER_ITEM + get_local_id(0);
    for (int step = 0; step < PER_ITEM; step++) {
        size_t i = first + step * GROUP;
        y[i] = 0.25f * (x[i] + x[i + 2]) + 0.5f * x[i + 1];
    }
}
