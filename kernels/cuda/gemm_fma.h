// GEMM's consumers for 32-bit floats, which the tensor cores cannot multiply in full precision.
// Each lane reads the rows and columns of its own sums from the slabs, and multiplies them itself.
#pragma once
#include "gemm_ring.h"

// A fragment is two rows or columns of a slab, for one step along K.
constexpr int STEP_DEPTH = 4;
typedef float Fragment[2][STEP_DEPTH];

// Reads the row or column `first + across`, and the one that lies DISTANCE further.
template <typename Slab, int DISTANCE>
INLINE void read_fragment(Fragment &fragment, u32 slab, u32 first, u32 across, u32 deep) {
    if constexpr (Slab::ALONG_K) {
        UNROLLED for (u32 i = 0; i < 2; i++) {
            const auto run = Slab::template at<float4>(slab, first, across + i * DISTANCE, deep);
            fragment[i][0] = run.x, fragment[i][1] = run.y;
            fragment[i][2] = run.z, fragment[i][3] = run.w;
        }
    } else if constexpr (DISTANCE == 1) {
        UNROLLED for (u32 k = 0; k < STEP_DEPTH; k++) {
            const auto both = Slab::template at<float2>(slab, first, across, deep + k);
            fragment[0][k] = both.x, fragment[1][k] = both.y;
        }
    } else {
        UNROLLED for (u32 k = 0; k < STEP_DEPTH; k++) UNROLLED for (u32 i = 0; i < 2; i++)
            fragment[i][k] = Slab::template at<float>(slab, first, across + i * DISTANCE, deep + k);
    }
}

INLINE void multiply_step(Sums &sums, const Ring &ring, u32 warp, u32 deep) {
    Fragment b[STRIPS];
    UNROLLED for (int s = 0; s < STRIPS; s++) {
        const u32 column = warp_column(warp) + s * STRIP_DISTANCE;
        read_fragment<SlabB, 8>(b[s], ring.slab_b(), column, lane() / 4, deep);
    }
    UNROLLED for (int i = 0; i < TILE_M / 8; i++) {
        Fragment a;
        read_fragment<SlabA, 1>(a, ring.slab_a(), warp_row(warp) + 8 * i, lane() % 4 * 2, deep);
        UNROLLED for (int k = 0; k < STEP_DEPTH; k++) UNROLLED for (int s = 0; s < STRIPS; s++)
            UNROLLED for (int j = 0; j < 4; j++) sums[s][i][j] += a[j % 2][k] * b[s][j / 2][k];
    }
}

// Adds the products of the ring's next slabs to the sums, and calls `meanwhile` after each.
template <typename Work>
INLINE void multiply_slabs(Sums &sums, Ring &ring, u32 warp, int slabs, Work meanwhile) {
    // The loop over a large tile's steps would not fit in the instruction cache if fully unrolled.
    constexpr int TOGETHER = SUM_REGISTERS <= 48 ? 8 : 2;
    NOT_UNROLLED for (int slab = 0; slab < slabs; slab++) {
        ring.await_filled();
        _Pragma("unroll TOGETHER") for (u32 step = 0; step < DEPTH / STEP_DEPTH; step++)
            multiply_step(sums, ring, warp, step * STEP_DEPTH);
        __syncwarp();
        ring.release();
        ring.advance();
        meanwhile();
    }
}
