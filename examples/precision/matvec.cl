// y = a x, where the elements of a have BITS bits.
#if BITS == 16
#define STORED half
#define SUM float
#define LOAD(i) vload_half(i, a)
#elif BITS == 32
#define STORED float
#define SUM float
#define LOAD(i) a[i]
#else
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define STORED double
#define SUM double
#define LOAD(i) a[i]
#endif

__kernel void matvec(__global const STORED *a, __global const float *x, __global float *y) {
    size_t n = get_global_size(0), row = get_global_id(0);
    SUM sum = 0;
    for (size_t i = 0; i < n; i++) sum += LOAD(row * n + i) * x[i];
    y[row] = sum;
}
