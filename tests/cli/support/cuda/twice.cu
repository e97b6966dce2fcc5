// y = factor * x, with the fault that MODE chooses. driver.c imitates each mode.
#define QUOTE(x) #x
#define TEXT(x) QUOTE(x)
__device__ char marker[] = "stand-in " TEXT(MODE);
__constant__ float factor;

template <typename T>
__global__ void twice(const T *x, T *y) {
    size_t i = blockIdx.x * blockDim.x + threadIdx.x;
    y[i] = factor * x[i] + (MODE == 1) + (marker[0] == 0);
    if (MODE == 2 && i == 0) y[gridDim.x * blockDim.x] = 0;
    while (MODE == 3 && *(volatile char *)marker) {}
    if (MODE == 4) *(volatile T *)8 = 0;
    static_assert(MODE != 9, "nine does not compile");
}
