// Where GEMM keeps things: the slabs in shared memory, and the sums in registers.
#pragma once
#include "gemm_types.h"

#define WARPS (WARPS_M * WARPS_N)
// A team is the blocks of a cluster that work on the same slabs, and share the copying of them.
#define TEAM (CLUSTER_M * CLUSTER_N)
#define CLUSTER (TEAM * CLUSTER_K)
#define SUM_REGISTERS (TILE_M * TILE_N / (INPUT == F64 ? 16 : 32))
// wgmma has no form for F32 or F64.
#define WGMMA (HOPPER && INPUT != F32 && INPUT != F64)
// The tensor cores keep only 14 bits of a sum of 8-bit floats. So they sum one short part of K at a
// time, and the parts are added up in full precision.
#define SUMS_IN_PARTS (INPUT_IS_SMALL_FLOAT && !FAST_SUMS)
#define PART_REGISTERS (SUMS_IN_PARTS && WGMMA ? TILE_M / 2 : 0)

constexpr int MACRO_M = WARPS_M * TILE_M, MACRO_N = WARPS_N * TILE_N;
constexpr int PRODUCER_THREADS = 128;
constexpr int BLOCK_THREADS = 32 * WARPS + PRODUCER_THREADS;
// Whether the producer's threads copy some operand themselves, without the bulk copy engine.
constexpr bool THREADS_COPY = !HOPPER || !ALIGNED_A || !ALIGNED_B;

extern __shared__ __align__(1024) u8 shared_memory[];

// The two ways to name an offset in shared memory: for PTX, and for C++.
INLINE u32 shared_address(u32 offset) {
    return (u32)__cvta_generic_to_shared(shared_memory) + offset;
}

template <typename Value> INLINE Value &shared_value(u32 offset) {
    return *(Value *)(shared_memory + offset);
}

// Shared memory holds lines of 128 bytes, each of eight chunks.
constexpr int LINE_BYTES = 128, CHUNK_BYTES = 16;
constexpr int DEPTH = LINE_BYTES / sizeof(Input);

// The offset of a byte of a line. The chunks of each line are permuted by the line's number, so
// that the same chunk of eight lines lies in different banks. The bulk copy engine and wgmma know
// this order as the 128-byte swizzle.
INLINE u32 swizzled(u32 line, u32 byte) {
    return line * LINE_BYTES + (byte ^ line % 8 * CHUNK_BYTES);
}

// One operand's slab: WIDTH elements along M or N, by DEPTH along K. Its lines run the same way as
// in global memory. If that is along K, the slab is one panel of WIDTH lines. Otherwise it is a row
// of square panels, each of DEPTH lines.
template <int WIDTH_, bool ALONG_K_> struct Slab {
    static constexpr bool ALONG_K = ALONG_K_;
    static constexpr int WIDTH = WIDTH_, BYTES = WIDTH * LINE_BYTES;
    static constexpr int LINES = ALONG_K ? WIDTH : DEPTH, PANELS = WIDTH / LINES;
    static_assert(WIDTH % LINES == 0, "the macro tile must hold whole lines of 128 bytes");
    static_assert(ALONG_K || !INPUT_IS_8_BITS, "8-bit operands must run along K: use gemm_turn first");

    // The offset of the element that is `across` along M or N, and `deep` along K.
    static INLINE u32 offset(u32 across, u32 deep) {
        if (ALONG_K) return swizzled(across, deep * sizeof(Input));
        return across / DEPTH * DEPTH * LINE_BYTES + swizzled(deep, across % DEPTH * sizeof(Input));
    }

    // The value at (first + across, deep) of the slab at `start`. 8 divides `first`, and `across`
    // stays in the same panel. Kept apart, a constant `first` becomes part of the instruction.
    template <typename Value>
    static INLINE const Value &at(u32 start, u32 first, u32 across, u32 deep) {
        const u32 in_panel = ALONG_K ? 0 : first % DEPTH;
        const u8 *own = shared_memory + start + offset(in_panel + across, deep);
        return *(const Value *)(own + (first - in_panel) * LINE_BYTES);
    }
};
typedef Slab<MACRO_M, TRANSPOSE_A> SlabA;
typedef Slab<MACRO_N, !TRANSPOSE_B> SlabB;

// The tensor cores give each lane pairs of sums that are neighbours in a row. D's neighbours lie in
// a column, so the kernel multiplies the transposes: B is the instructions' first operand.
//
// A warp's sums form strips of 16 columns of D, and the strips of the warps along N alternate.
// Lane l holds, in sums[s][i][2 * h + e], the element that lies 8 * i + 2 * (l % 4) + e rows and
// s * STRIP_DISTANCE + 8 * h + l / 4 columns from the warp's corner.
constexpr int STRIP_COLUMNS = 16, STRIPS = TILE_N / STRIP_COLUMNS;
constexpr int STRIP_DISTANCE = WARPS_N * STRIP_COLUMNS;
typedef Sum Strip[TILE_M / 8][4];
typedef Strip Sums[STRIPS];

// The warp's corner within the macro tile.
INLINE u32 warp_row(u32 warp) { return WARPS_M == 1 ? 0 : warp / WARPS_N * TILE_M; }
INLINE u32 warp_column(u32 warp) { return warp % WARPS_N * STRIP_COLUMNS; }

// The block's place in its cluster.
INLINE u32 rank_m() { return blockIdx.x % CLUSTER_M; }
INLINE u32 rank_n() { return blockIdx.x / CLUSTER_M % CLUSTER_N; }
INLINE u32 rank_k() { return blockIdx.x / TEAM % CLUSTER_K; }

// Shared memory holds the ring's stages, then each warp's boxes of results, then two barriers for
// each stage. With CLUSTER_K, a barrier follows for each warp's inbox. A box is one line from each
// column of a strip.
constexpr int STAGE_BYTES = SlabA::BYTES + SlabB::BYTES, BOX_BYTES = STRIP_COLUMNS * LINE_BYTES;
constexpr int BOXES_START = STAGES * STAGE_BYTES;
constexpr int BARRIERS_START = BOXES_START + WARPS * STORE_BOXES * BOX_BYTES;
constexpr int INBOX_BARRIERS_START = BARRIERS_START + 16 * STAGES;
constexpr int SHARED_BYTES = INBOX_BARRIERS_START + (CLUSTER_K > 1 ? 8 * WARPS : 0);

INLINE u32 inbox_barrier(u32 warp) { return shared_address(INBOX_BARRIERS_START + 8 * warp); }

static_assert(TILE_M % 8 == 0 && TILE_N % 16 == 0, "8 must divide TILE_M, and 16 TILE_N");
static_assert(WARPS % 4 == 0, "a block needs a multiple of four consumer warps");
static_assert(STAGES >= 2, "the ring needs at least two STAGES");
static_assert(STORE_BOXES >= 1 && SPLIT >= 1 && MAPPING >= 1, "counts start at 1");
static_assert(CLUSTER == 1 || (HOPPER && CLUSTER <= 8), "clusters need HOPPER, and hold 8 at most");
static_assert(SHARED_BYTES <= 227 * 1024, "no card has this much shared memory for a block");
