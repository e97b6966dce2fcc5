// A three-point blur. x has one more element on each side than y.

// graphrun defines GROUP and PER_ITEM for each variant.
__global__ void blur(const float *x, float *y) {
    size_t first = blockIdx.x * size_t(GROUP * PER_ITEM) + threadIdx.x;
    for (int step = 0; step < PER_ITEM; step++) {
        size_t i = first + step * GROUP;
        y[i] = 0.25f * (x[i] + x[i + 2]) + 0.5f * x[i + 1];
    }
}
