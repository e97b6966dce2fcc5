// Adds up the sums of the blocks that shared a tile's slabs, within the same launch.
#pragma once
#include "gemm_schedule.h"

// Sixteen bytes of one lane's sums, as they travel through global memory.
constexpr int VECTOR_SUMS = 16 / sizeof(Sum), LANE_VECTORS = sizeof(Sums) / 16;
union SumVector {
    uint4 bits;
    Sum sums[VECTOR_SUMS];
};

INLINE Sum &nth_sum(Sums &sums, int index) {
    return sums[index / (TILE_M / 2)][index % (TILE_M / 2) / 4][index % 4];
}

// Each warp writes its sums to `partials` and counts itself in `arrivals`. The last warp to arrive
// for its part of the tile gets the total and true, so no warp waits for another. It adds the
// shares in a fixed order, so every run gives the same bits.
INLINE bool add_up_shares(Sums &sums, const Tile &tile, u32 warp, Sum *partials, u32 *arrivals) {
    // A block has at most one shared job, and a tile's shares belong to consecutive clusters.
    constexpr int SHARE_DISTANCE = CLUSTER * WARPS * LANE_VECTORS * 32;
    const u32 first_warp = (blockIdx.x - tile.share * CLUSTER) * WARPS + warp;
    uint4 *first = (uint4 *)partials + (u64)first_warp * LANE_VECTORS * 32 + lane();

    UNROLLED for (int i = 0; i < LANE_VECTORS; i++) {
        SumVector vector;
        UNROLLED for (int j = 0; j < VECTOR_SUMS; j++)
            vector.sums[j] = nth_sum(sums, i * VECTOR_SUMS + j);
        __stcg(first + tile.share * SHARE_DISTANCE + 32 * i, vector.bits);
    }
    // The last arrival wraps the counter back to zero. The warp's barriers extend the first lane's
    // release and acquire to the other lanes.
    __syncwarp();
    u32 earlier = 0;
    if (lane() == 0) earlier = count_and_wrap(arrivals + first_warp, tile.shares - 1);
    __syncwarp();
    if (__shfl_sync(ALL_LANES, earlier, 0) != tile.shares - 1) return false;

    // Small tiles read several shares at a time, to overlap their latencies.
    constexpr int TOGETHER = LANE_VECTORS <= 4 ? 4 : LANE_VECTORS <= 8 ? 2 : 1;
    UNROLLED for (int i = 0; i < LANE_VECTORS * VECTOR_SUMS; i++) nth_sum(sums, i) = 0;
    _Pragma("unroll TOGETHER") for (u32 share = 0; share < tile.shares; share++) {
        UNROLLED for (int i = 0; i < LANE_VECTORS; i++) {
            const SumVector vector = {__ldcg(first + share * SHARE_DISTANCE + 32 * i)};
            UNROLLED for (int j = 0; j < VECTOR_SUMS; j++)
                nth_sum(sums, i * VECTOR_SUMS + j) += vector.sums[j];
        }
    }
    return true;
}
