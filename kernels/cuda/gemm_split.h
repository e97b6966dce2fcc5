// Adds up the sums of the blocks that shared a tile's slabs, within the same launch.
#pragma once
#include "gemm_ring.h"
#include "gemm_schedule.h"

// Sixteen bytes of one lane's sums, as they travel to another block.
constexpr int VECTOR_SUMS = 16 / sizeof(Sum), LANE_VECTORS = sizeof(Sums) / 16;
union SumVector {
    uint4 bits;
    Sum sums[VECTOR_SUMS];
};

INLINE Sum &nth_sum(Sums &sums, int index) {
    return sums[index / (TILE_M / 2)][index % (TILE_M / 2) / 4][index % 4];
}

#if CLUSTER_K > 1
// add_up_shares does without these two, with which the assembler orders the main loop of F64 worse.
INLINE uint4 nth_vector(Sums &sums, int index) {
    SumVector vector;
    UNROLLED for (int i = 0; i < VECTOR_SUMS; i++)
        vector.sums[i] = nth_sum(sums, index * VECTOR_SUMS + i);
    return vector.bits;
}

INLINE void add_to_vector(Sums &sums, int index, uint4 bits) {
    const SumVector vector = {bits};
    UNROLLED for (int i = 0; i < VECTOR_SUMS; i++)
        nth_sum(sums, index * VECTOR_SUMS + i) += vector.sums[i];
}

// The blocks along K take turns at owning a warp's part of the tile. The other blocks send their
// sums to the owner's inbox, which lies where the ring was.
constexpr int WARP_SUM_BYTES = 32 * sizeof(Sums), INBOX_BYTES = (CLUSTER_K - 1) * WARP_SUM_BYTES;
static_assert((WARPS + CLUSTER_K - 1) / CLUSTER_K * INBOX_BYTES <= BOXES_START,
              "the ring is too small for the sums of the other blocks along K");
static_assert(SPLIT == 1, "CLUSTER_K and SPLIT exclude each other");

// The owning warp gets the total and true. It adds in a fixed order, so every run gives the same
// bits.
INLINE bool add_up_in_cluster(Sums &sums, u32 warp) {
    const u32 owner = warp % CLUSTER_K, inbox = warp / CLUSTER_K * INBOX_BYTES + 16 * lane();
    if (rank_k() != owner) {
        const u32 rank = owner * TEAM + blockIdx.x % TEAM, sender = rank_k() - (rank_k() > owner);
        const u32 to = in_block(shared_address(inbox + sender * WARP_SUM_BYTES), rank);
        const u32 barrier = in_block(inbox_barrier(warp), rank);
        UNROLLED for (int i = 0; i < LANE_VECTORS; i++)
            send_to_block(to + 512 * i, nth_vector(sums, i), barrier);
        return false;
    }
    if (lane() == 0) arrive_expecting(inbox_barrier(warp), INBOX_BYTES);
    Ring::await(inbox_barrier(warp), 0);
    NOT_UNROLLED for (u32 from = inbox; from < inbox + INBOX_BYTES; from += WARP_SUM_BYTES)
        UNROLLED for (int i = 0; i < LANE_VECTORS; i++)
            add_to_vector(sums, i, shared_value<uint4>(from + 512 * i));
    return true;
}
#endif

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
