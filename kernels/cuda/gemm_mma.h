// GEMM's consumers for doubles, and for every type on cards other than Hopper. Each warp reads
// fragments of the slabs into registers, and multiplies them with mma.sync.
#pragma once
#include "gemm_ring.h"

static_assert(TILE_M % 16 == 0, "mma.sync needs a TILE_M that is a multiple of 16");

// A fragment is a lane's part of 16 rows or columns of a slab, for one step along K. It has one
// entry for each half of those 16 and each half of the step. mma.sync wants B's entries ordered by
// the half of the step first. It takes A's 8 rows at a time, so those are ordered by the rows.
template <bool IS_A> INLINE u32 half_across(u32 entry) { return IS_A ? entry / 2 : entry % 2; }
template <bool IS_A> INLINE u32 half_deep(u32 entry) { return IS_A ? entry % 2 : entry / 2; }

#if INPUT == F64
constexpr int STEPS = 2;
typedef double Fragment[4];

// The order of a sum along K is free, as long as A and B agree. The four lanes of a row take
// elements that differ in k % 8 / 2, and also in k / 8 or k % 2. That avoids bank conflicts
// whichever way the lines run.
template <typename Slab, bool IS_A>
INLINE void read_fragment(Fragment &fragment, u32 slab, u32 first, u32 step) {
    const u32 in_row = lane() % 4;
    UNROLLED for (u32 entry = 0; entry < 4; entry++) {
        const u32 across = 8 * half_across<IS_A>(entry) + lane() / 4;
        const u32 turn = 2 * step + half_deep<IS_A>(entry);
        const u32 deep = in_row / 2 * 8 + (in_row ^ turn) * 2 + in_row % 2;
        fragment[entry] = Slab::template at<double>(slab, first, across, deep);
    }
}

INLINE void multiply(Sum (&sums)[4], const Fragment &b, double a_first, double a_second) {
#if HOPPER
    asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64"
        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+d"(sums[0]), "+d"(sums[1]), "+d"(sums[2]), "+d"(sums[3])
        : "d"(b[0]), "d"(b[1]), "d"(b[2]), "d"(b[3]), "d"(a_first), "d"(a_second));
#else
    UNROLLED for (int entry = 0; entry < 4; entry++)
        asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
            : "+d"(sums[entry % 2 * 2]), "+d"(sums[entry % 2 * 2 + 1])
            : "d"(b[entry]), "d"(entry < 2 ? a_first : a_second));
#endif
}
#else
constexpr int STEPS = 4;
typedef u32 Fragment[4];

// Each eight lanes name the lines of one entry.
template <typename Slab, bool IS_A>
INLINE void read_fragment(Fragment &fragment, u32 slab, u32 first, u32 step) {
    const u32 entry = lane() / 8, line = lane() % 8;
    const u32 across = first + 8 * half_across<IS_A>(entry) + (Slab::ALONG_K ? line : 0);
    const u32 deep = (2 * step + half_deep<IS_A>(entry)) * (DEPTH / 8) + (Slab::ALONG_K ? 0 : line);
    load_matrices<!Slab::ALONG_K>(fragment, shared_address(slab + Slab::offset(across, deep)));
}

#define MMA(depth_and_types, SUM) \
    asm("mma.sync.aligned.m16n8" depth_and_types \
        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
        : SUM(sums[0]), SUM(sums[1]), SUM(sums[2]), SUM(sums[3]) \
        : "r"(b[0]), "r"(b[1]), "r"(b[2]), "r"(b[3]), "r"(a_first), "r"(a_second))

INLINE void multiply(Sum (&sums)[4], const Fragment &b, u32 a_first, u32 a_second) {
#if INPUT == F16
    MMA("k16.row.col.f32.f16.f16.f32", "+f");
#elif INPUT == BF16
    MMA("k16.row.col.f32.bf16.bf16.f32", "+f");
#elif INPUT == F8E4M3
    MMA("k32.row.col.f32.e4m3.e4m3.f32", "+f");
#elif INPUT == F8E5M2
    MMA("k32.row.col.f32.e5m2.e5m2.f32", "+f");
#else
    MMA("k32.row.col.s32.s8.s8.s32", "+r");
#endif
}
#endif

template <typename Entry>
INLINE void add_step(Sum (&sums)[4], const Fragment &b, Entry a_first, Entry a_second) {
    if (!SUMS_IN_PARTS) return multiply(sums, b, a_first, a_second);
    Sum part[4] = {};
    multiply(part, b, a_first, a_second);
    UNROLLED for (int i = 0; i < 4; i++) sums[i] += part[i];
}

// Adds the products of the ring's next slabs to the sums, and calls `meanwhile` after each.
template <typename Work>
INLINE void multiply_slabs(Sums &sums, Ring &ring, u32 warp, int slabs, Work meanwhile) {
    const u32 row = warp_row(warp), column = warp_column(warp);
    NOT_UNROLLED for (int slab = 0; slab < slabs; slab++) {
        ring.await_filled();
        UNROLLED for (int step = 0; step < STEPS; step++) {
            Fragment b[STRIPS];
            UNROLLED for (int s = 0; s < STRIPS; s++)
                read_fragment<SlabB, false>(b[s], ring.slab_b(), column + s * STRIP_DISTANCE, step);
            UNROLLED for (int i = 0; i < TILE_M / 16; i++) {
                Fragment a;
                read_fragment<SlabA, true>(a, ring.slab_a(), row + 16 * i, step);
                UNROLLED for (int s = 0; s < STRIPS; s++) {
                    add_step(sums[s][2 * i], b[s], a[0], a[1]);
                    add_step(sums[s][2 * i + 1], b[s], a[2], a[3]);
                }
            }
        }
        __syncwarp();
        ring.release();
        ring.advance();
        meanwhile();
    }
}
