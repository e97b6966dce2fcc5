#include <cuda.h>

// Each block fetches one tile with Hopper's copy engine, which fills what lies outside with zeros.
__global__ void copy(const __grid_constant__ CUtensorMap map, float *y, int rows, int columns) {
    __shared__ alignas(128) float tile[ROWS][COLUMNS];
    __shared__ alignas(8) unsigned long long barrier;
    const unsigned to = __cvta_generic_to_shared(tile), at = __cvta_generic_to_shared(&barrier);
    const int top = blockIdx.y * ROWS, left = blockIdx.x * COLUMNS;
    if (threadIdx.x == 0) {
        asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;" ::"r"(at) : "memory");
        asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(at), "n"(4 * ROWS * COLUMNS));
        asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
                     " [%0], [%1, {%2, %3}], [%4];" ::"r"(to), "l"(&map), "r"(left), "r"(top), "r"(at) : "memory");
    }
    __syncthreads();
    for (unsigned done = 0; !done;)
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }"
                     : "=r"(done) : "r"(at) : "memory");
    for (int i = threadIdx.x; i < ROWS * COLUMNS; i += blockDim.x) {
        const int row = top + i / COLUMNS, column = left + i % COLUMNS;
        if (row < rows && column < columns) y[(size_t)row * columns + column] = tile[i / COLUMNS][i % COLUMNS];
    }
}
