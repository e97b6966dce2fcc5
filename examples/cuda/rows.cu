// Each block stages a row in dynamic shared memory, applies a filter of three taps, and sums it.
#include <cooperative_groups.h>
#include <cub/block/block_reduce.cuh>
#include <cuda_fp16.h>

__constant__ float taps[3];

template <typename T, int THREADS>
__global__ void filtered_sum(int width, const T *x, float *sums) {
    using Reduce = cub::BlockReduce<float, THREADS>;
    __shared__ typename Reduce::TempStorage storage;
    extern __shared__ T row[];

    for (int i = threadIdx.x; i < width; i += THREADS) row[i] = x[size_t(blockIdx.x) * width + i];
    cooperative_groups::this_thread_block().sync();
    float sum = 0;
    for (int i = threadIdx.x; i + 2 < width; i += THREADS)
        for (int tap = 0; tap < 3; tap++) sum += taps[tap] * float(row[i + tap]);
    sum = Reduce(storage).Sum(sum);
    if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}
