// D = alpha op(A) op(B) + beta C for a batch of column-major matrices, as in BLAS, on the tensor
// cores of NVIDIA GPUs from compute capability 8.0 on. NVRTC compiles it with no other headers.
//
// A block computes macro tiles of D, WARPS_M * TILE_M by WARPS_N * TILE_N, one after another. Its
// last four warps are the producer, which copies slabs of A and B, 128 bytes deep along K, into a
// ring in shared memory. The other warps are consumers: each multiplies its part of every slab,
// keeps TILE_M by TILE_N sums in registers, and stores them. Sizes, strides, alpha and beta are
// arguments, so that one program serves every problem of its kind.
//
// The launch contract:
// - Compile for sm_90a on Hopper, and for the card's own architecture elsewhere.
// - A block has 32 * WARPS_M * WARPS_N + 128 threads, and SHARED_BYTES (gemm_layout.h) of dynamic
//   shared memory. The host must raise the function's limit to that size.
// - The grid has one dimension, and is any multiple of CLUSTER_M * CLUSTER_N. It is fastest with as
//   many clusters as the device holds at once, or SPLIT for each cluster's tile if that is fewer.
// - With CLUSTER_K above 1, the grid must instead have exactly one cluster for each cluster's tile.
// - With HOPPER, all three kernels may start early (programmatic stream serialization), and set up
//   while the kernel before them ends. So each must call follow_earlier_kernels.
// - The arguments `scales_a` and `scales_b` exist only if that operand has scale factors.
// - m, n and batch are at least 1, and k at least 0. D may be C, but overlaps neither A nor B.
// - With SPLIT above 1, `partials` has room for one macro tile of sums for each block, and
//   `arrivals` holds a zero for each consumer warp of each block. A launch leaves zeros there.
// - With HOPPER, each of A, B and D that is ALIGNED needs a tensor map, passed by value. Any other
//   map, and those of A and B when k is 0, may be 128 zero bytes. cuTensorMapEncodeTiled makes one:
//     type        any type of the element's size
//     extents     the length of a line (neighbours in memory), the lines, and the batch, which is 1
//                 for a matrix whose stride is 0
//     box         128 bytes of a line, by some lines, by 1. D's box has 16 lines. A's has MACRO_M
//                 if A's lines run along K and DEPTH if not, divided by CLUSTER_N. B's has MACRO_N
//                 or DEPTH in the same way, divided by CLUSTER_M. A division is left out unless it
//                 gives a multiple of 8.
//     the rest    element strides of 1, no interleave, 128-byte swizzle, zeros outside the matrix
// - With TRANSPOSE_D, D needs no map. Exchanging A and B then gives the same product with the roles
//   of M and N exchanged, which pays if TILE_M's fine steps fit the other side better.
// - The lines of 8-bit operands must run along K. gemm_pack.h turns those that do not.

// The problem's kind.
#ifndef INPUT
#define INPUT F16 // A and B hold floats, which below 64 bits are summed in F32, or I8 (in I32)
#endif
#ifndef OUTPUT
#define OUTPUT (INPUT == I8 ? I32 : INPUT) // the type of C and D; gemm_types.h has the choices
#endif
#ifndef SCALING_A
#define SCALING_A NONE // A's scale factors: one for the TENSOR, or a VECTOR of one for each row of D
#endif
#ifndef SCALING_B
#define SCALING_B NONE // the same for B and the columns of D
#endif
#ifndef FAST_SUMS
#define FAST_SUMS 0 // 1: 8-bit floats are summed in the tensor cores alone, which keep 14 bits
#endif
#ifndef TRANSPOSE_A
#define TRANSPOSE_A 0 // 1: neighbours in A's memory run along K, not M
#endif
#ifndef TRANSPOSE_B
#define TRANSPOSE_B 0 // 1: neighbours in B's memory run along N, not K
#endif
#ifndef TRANSPOSE_D
#define TRANSPOSE_D 0 // 1: neighbours in C's and D's memory run along N; needs 16-bit results
#endif
#ifndef ALIGNED_A
#define ALIGNED_A 1 // 1: every line of A starts on a multiple of 16 bytes
#endif
#ifndef ALIGNED_B
#define ALIGNED_B 1 // the same for B
#endif
#ifndef ALIGNED_D
#define ALIGNED_D 1 // the same for D
#endif
#ifndef ADD_C
#define ADD_C 1 // 0: beta is 0, so the code that reads C is left out
#endif

// How the work is divided.
#ifndef WARPS_M
#define WARPS_M 1 // consumer warps of a block along M
#endif
#ifndef WARPS_N
#define WARPS_N 4 // and along N; a multiple of 4 where wgmma multiplies
#endif
#ifndef TILE_M
#define TILE_M 64 // elements of D for one warp along M: 8, 16, or a multiple of 32 up to 256.
                  // With HOPPER and floats of 8 or 16 bits, it can be any multiple of 8.
#endif
#ifndef TILE_N
#define TILE_N 16 // and along N: a multiple of 16
#endif
#ifndef CLUSTER_M
#define CLUSTER_M 1 // blocks of a cluster along M, which share the copying of B
#endif
#ifndef CLUSTER_N
#define CLUSTER_N 1 // and along N, which share the copying of A
#endif
#ifndef CLUSTER_K
#define CLUSTER_K 1 // and along K, which divide a tile's slabs among them
#endif
#ifndef BLOCKS
#define BLOCKS 1 // blocks that must fit in one multiprocessor's registers
#endif
#ifndef SPLIT
#define SPLIT 1 // the most blocks that share a tile's slabs, where blocks would otherwise be idle
#endif
#ifndef MAPPING
#define MAPPING 8 // clusters sweep along M in bands of this many of their tiles of N
#endif

// How data moves.
#ifndef HOPPER
#define HOPPER (__CUDA_ARCH__ == 900) // 1: bulk tensor copies and wgmma; 0: cp.async and mma.sync
#endif
#ifndef STAGES
#define STAGES 4 // slabs in the ring, at least 2
#endif
#ifndef STORE_BOXES
#define STORE_BOXES 1 // buffers of 2 KiB through which each warp stores its results
#endif
#ifndef HELD_BOXES
#define HELD_BOXES 0 // boxes of results that wait in registers, to be stored during the next tile
#endif
#ifndef WATCHDOG
#define WATCHDOG 0 // 1: trap when a wait for the ring lasts seconds; for work on the kernel
#endif

#include "gemm_layout.h"
#include "gemm_load.h"
#include "gemm_pack.h"
#include "gemm_ring.h"
#include "gemm_scale.h"
#include "gemm_schedule.h"
#include "gemm_split.h"
#include "gemm_store.h"
#if WGMMA
#include "gemm_wgmma.h"
#elif INPUT == F32
#include "gemm_fma.h"
#else
#include "gemm_mma.h"
#endif

// All threads of a block start with the same number of registers, which may be too few for a large
// tile of sums. On Hopper the producer then hands some of its registers to the consumers.
constexpr int START_REGISTERS = 65536 / BLOCKS / BLOCK_THREADS / 8 * 8;
constexpr int PRODUCER_REGISTERS = !THREADS_COPY ? 40 : ASYNC_ELEMENTS ? 56 : 104;
constexpr int SPARE_REGISTERS = (START_REGISTERS - PRODUCER_REGISTERS) * 4 / WARPS / 8 * 8;
constexpr bool MOVE_REGISTERS =
    START_REGISTERS <= 168 && SPARE_REGISTERS > 0 && 3 * (SUM_REGISTERS + PART_REGISTERS) > START_REGISTERS;

#if CLUSTER > 1
#define CLUSTER_DIMS __cluster_dims__(CLUSTER)
#else
#define CLUSTER_DIMS
#endif

// The kernel's arguments of these names, if it has them, hide these.
[[maybe_unused]] constexpr const float *scales_a = nullptr, *scales_b = nullptr;

extern "C" __global__ void CLUSTER_DIMS __launch_bounds__(BLOCK_THREADS, BLOCKS)
gemm(int m, int n, int k, int batch, Sum alpha, Sum beta, MATRIX(const Input, a),
     MATRIX(const Input, b), MATRIX(const Output, c), MATRIX(Output, d), Sum *partials, u32 *arrivals,
#if SCALING_A != NONE
     const float *scales_a,
#endif
#if SCALING_B != NONE
     const float *scales_b,
#endif
     const __grid_constant__ TensorMap map_a, const __grid_constant__ TensorMap map_b,
     const __grid_constant__ TensorMap map_d) {
    // The shuffle tells the compiler that all lanes agree, so it can use the uniform registers.
    const u32 warp = __shfl_sync(ALL_LANES, threadIdx.x / 32, 0);
#if HOPPER
    if (warp == WARPS && is_elected()) {
        if (ALIGNED_A) prefetch_map(map_a);
        if (ALIGNED_B) prefetch_map(map_b);
        if (BULK_STORE) prefetch_map(map_d);
    }
#endif
    const Schedule schedule(m, n, k, batch);
    Ring ring;
    ring.set_up();

    if (warp >= WARPS) {
        if constexpr (MOVE_REGISTERS) shrink_registers<PRODUCER_REGISTERS>();
        if (!is_copier(warp)) return;
        const Source source_a = {VIEW(a), map_a, m, k}, source_b = {VIEW(b), map_b, n, k};
        follow_earlier_kernels();
        for (u32 job = schedule.first_job(); job < schedule.jobs; job += schedule.clusters)
            load_slabs(ring, source_a, source_b, schedule.tile(job));
        ring.drain();
    } else {
        if constexpr (MOVE_REGISTERS) grow_registers<START_REGISTERS + SPARE_REGISTERS>();
        Results results({m, n, alpha, beta, VIEW(c), VIEW(d), map_d}, warp);
        follow_earlier_kernels();
        for (u32 job = schedule.first_job(); job < schedule.jobs; job += schedule.clusters) {
            const Tile tile = schedule.tile(job);
            const int row = tile.row + warp_row(warp), column = tile.column + warp_column(warp);
            const TileScales scales({scales_a, m}, {scales_b, n}, tile.product, row, column);
            Sums sums = {};
            multiply_slabs(sums, ring, warp, tile.slabs, [&] { results.store_held_box(); });
            results.store_held_boxes();
#if CLUSTER_K > 1
            // No block may send its sums into a ring that is still being read.
            sync_cluster();
            if (row < m && column < n && !add_up_in_cluster(sums, warp)) continue;
#endif
            if (row >= m || column >= n) continue;
            if (tile.shares > 1 && !add_up_shares(sums, tile, warp, partials, arrivals)) continue;
            scales.apply(sums);
            results.take(sums, tile.product, row, column);
        }
        results.drain();
    }
}
