__kernel void saxpy(int n, float a, __global const float *x, __global float *y) {
    int i = get_global_id(0);
    if (i >= n / WIDTH) return;
#if WIDTH == 4
    vstore4(a * vload4(i, x) + vload4(i, y), i, y);
#else
    y[i] += a * x[i];
#endif
}
