#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>

namespace cg = cooperative_groups;

// Sums several arrays in one launch: each warp leaves a partial sum, and the first then adds those.
__global__ void sum(const float *const *arrays, int count, int n, double *partial, float *total) {
    const auto grid = cg::this_grid();
    const auto warp = cg::tiled_partition<32>(cg::this_thread_block());
    double own = 0;
    for (int array = 0; array < count; array++)
        for (size_t i = grid.thread_rank(); i < n; i += grid.size()) own += arrays[array][i];
    partial[grid.thread_rank() / 32] = cg::reduce(warp, own, cg::plus<double>());
    grid.sync();
    if (grid.thread_rank() >= 32) return;
    own = 0;
    for (size_t i = warp.thread_rank(); i < grid.size() / 32; i += 32) own += partial[i];
    *total = cg::reduce(warp, own, cg::plus<double>());
}
