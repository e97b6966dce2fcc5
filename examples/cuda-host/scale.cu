// A whole program, as a tutorial would have it. graphrun compiles only its kernel, with nvcc.
#include <algorithm>
#include <cstdio>
#include <vector>

template <const int BLOCK>
__global__ void scale(const float *x, float *y, int n) {
    const int i = blockIdx.x * BLOCK + threadIdx.x;
    if (i < n) y[i] = 2 * x[i];
}

int main() {
    const int n = 1000;
    std::vector<float> numbers(n, 1);
    float *x, *y;
    cudaMalloc(&x, n * sizeof *x);
    cudaMalloc(&y, n * sizeof *y);
    cudaMemcpy(x, numbers.data(), n * sizeof *x, cudaMemcpyHostToDevice);
    scale<256><<<(n + 255) / 256, 256>>>(x, y, n);
    cudaMemcpy(numbers.data(), y, n * sizeof *y, cudaMemcpyDeviceToHost);
    std::printf("the largest is %g\n", *std::max_element(numbers.begin(), numbers.end()));
}
