// One block normalises one row. A thread loads WIDTH neighbours at once, so n must be a multiple of WIDTH.
#include <cuda_bf16.h>

struct alignas(2 * WIDTH) Pack {
    __nv_bfloat16 at[WIDTH];
};

__device__ float block_sum(float own) {
    __shared__ float of_warp[BLOCK / 32];
    for (int distance = 16; distance > 0; distance /= 2) own += __shfl_xor_sync(~0u, own, distance);
    if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = own;
    __syncthreads();
    float sum = 0;
    for (int warp = 0; warp < BLOCK / 32; warp++) sum += of_warp[warp];
    return sum;
}

extern "C" __global__ void __launch_bounds__(BLOCK)
rmsnorm(const __nv_bfloat16 *x, const __nv_bfloat16 *weight, __nv_bfloat16 *y, int n, float eps) {
    const int packs = n / WIDTH;
    const Pack *row = reinterpret_cast<const Pack *>(x) + size_t(blockIdx.x) * packs;
    Pack *out = reinterpret_cast<Pack *>(y) + size_t(blockIdx.x) * packs;

    float squares = 0;
    for (int i = threadIdx.x; i < packs; i += BLOCK) {
        const Pack pack = row[i];
        for (int j = 0; j < WIDTH; j++) squares += float(pack.at[j]) * float(pack.at[j]);
    }
    const float scale = rsqrtf(block_sum(squares) / n + eps);
    for (int i = threadIdx.x; i < packs; i += BLOCK) {
        Pack pack = row[i];
        const Pack weights = reinterpret_cast<const Pack *>(weight)[i];
        for (int j = 0; j < WIDTH; j++) pack.at[j] = float(pack.at[j]) * scale * float(weights.at[j]);
        out[i] = pack;
    }
}
