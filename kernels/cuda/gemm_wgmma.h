// GEMM's consumers on Hopper. Four warps together multiply 64 columns of B by TILE_M rows of A with
// one wgmma instruction, which reads both from shared memory and runs in the background.
#pragma once
#include "gemm_ring.h"

static_assert(WARPS_N % 4 == 0, "wgmma needs groups of four warps along N");
static_assert(SlabA::ALONG_K || TILE_M % DEPTH == 0, "a warp must take whole panels of A");

// wgmma names every register of a strip. NAMES_n is that list for a TILE_M of n, and SUMS_n the
// operands that go with it. They follow the two descriptors, which are %0 and %1.
#define NAMES_8 "%2, %3, %4, %5"
#define NAMES_16 NAMES_8 ", %6, %7, %8, %9"
#define NAMES_32 NAMES_16 ", %10, %11, %12, %13, %14, %15, %16, %17"
#define NAMES_64 NAMES_32 \
    ", %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33"
#define NAMES_96 NAMES_64 \
    ", %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49"
#define NAMES_128 NAMES_96 \
    ", %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63, %64, %65"
#define NAMES_160 NAMES_128 \
    ", %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80, %81"
#define NAMES_192 NAMES_160 \
    ", %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, %96, %97"
#define NAMES_224 NAMES_192 \
    ", %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, %112," \
    "%113"
#define NAMES_256 NAMES_224 \
    ", %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127, %128," \
    "%129"

#define SUMS_8(i) SUM(strip[i][0]), SUM(strip[i][1]), SUM(strip[i][2]), SUM(strip[i][3])
#define SUMS_16(i) SUMS_8(i), SUMS_8(i + 1)
#define SUMS_32(i) SUMS_16(i), SUMS_16(i + 2)
#define SUMS_64(i) SUMS_32(i), SUMS_32(i + 4)
#define SUMS_96(i) SUMS_64(i), SUMS_32(i + 8)
#define SUMS_128(i) SUMS_96(i), SUMS_32(i + 12)
#define SUMS_160(i) SUMS_128(i), SUMS_32(i + 16)
#define SUMS_192(i) SUMS_160(i), SUMS_32(i + 20)
#define SUMS_224(i) SUMS_192(i), SUMS_32(i + 24)
#define SUMS_256(i) SUMS_224(i), SUMS_32(i + 28)

#define JOIN_NOW(first, second) first##second
#define JOIN(first, second) JOIN_NOW(first, second)
#define TEXT_NOW(value) #value
#define TEXT(value) TEXT_NOW(value)

// The options say: add to the sums, negate neither operand, and which operands run along M or N.
#if INPUT == I8
#define SUM(sum) "+r"(sum)
#define DEPTH_AND_TYPES "k32.s32.s8.s8"
#define OPTIONS "1"
#else
#define SUM(sum) "+f"(sum)
#if INPUT == F16
#define DEPTH_AND_TYPES "k16.f32.f16.f16"
#else
#define DEPTH_AND_TYPES "k16.f32.bf16.bf16"
#endif
#if TRANSPOSE_A
#define OPTIONS "1, 1, 1, " TEXT(TRANSPOSE_B) ", 0"
#else
#define OPTIONS "1, 1, 1, " TEXT(TRANSPOSE_B) ", 1"
#endif
#endif

// One instruction takes a step of 32 bytes along K.
constexpr int STEPS = 4, STEP_DEPTH = DEPTH / STEPS;

// The descriptors are marked as outputs only so that their numbers do not depend on TILE_M.
INLINE void start_step(Strip &strip, u64 b, u64 a) {
    asm volatile("wgmma.mma_async.sync.aligned.m64n" TEXT(TILE_M) DEPTH_AND_TYPES
                 " {" JOIN(NAMES_, TILE_M) "}, %0, %1, " OPTIONS ";"
                 : "+l"(b), "+l"(a), JOIN(SUMS_, TILE_M)(0)::"memory");
}

// Describes to wgmma the part of a slab that starts at (across, deep). The fields count units of
// 16 bytes: the address, the distance between panels, and the distance between groups of 8 lines.
// The 1 in the top two bits selects the 128-byte swizzle.
template <typename Slab> INLINE u64 descriptor(u32 slab, u32 across, u32 deep) {
    constexpr u32 PANEL_DISTANCE = Slab::ALONG_K ? 1 : DEPTH * LINE_BYTES / 16;
    constexpr u64 HIGH_WORD = 8 * LINE_BYTES / 16 | 1 << 30;
    // In a cluster, the high bits of an address name the block.
    const u32 start = shared_address(0) % (1 << 18) / 16 + (PANEL_DISTANCE << 16);
    return HIGH_WORD << 32 | start + slab / 16 + Slab::offset(across, deep) / 16;
}

// Stops the compiler from moving its own reads and writes of the sums across this point.
INLINE void pin(Sums &sums) {
    UNROLLED for (Strip &strip : sums) asm volatile("" : JOIN(SUMS_, TILE_M)(0)::"memory");
}

// Adds the products of the ring's next slabs to the sums. Each slab's instructions are queued
// before those of the slab before it are awaited, so the tensor cores never run dry. While they
// work on a slab, the warp calls `meanwhile`.
template <typename Work>
INLINE void multiply_slabs(Sums &sums, Ring &ring, u32 warp, int slabs, Work meanwhile) {
    const u32 row = warp_row(warp), column = warp_column(warp) / 64 * 64;
    Ring previous;
    pin(sums);
    NOT_UNROLLED for (int slab = 0; slab < slabs; slab++) {
        ring.await_filled();
        asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
        UNROLLED for (int step = 0; step < STEPS; step++) {
            const u32 deep = step * STEP_DEPTH;
            const u64 a = descriptor<SlabA>(ring.slab_a(), row, deep);
            UNROLLED for (int s = 0; s < STRIPS; s++) {
                const u64 b = descriptor<SlabB>(ring.slab_b(), column + s * STRIP_DISTANCE, deep);
                start_step(sums[s], b, a);
            }
        }
        asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
        asm volatile("wgmma.wait_group.sync.aligned 1;" ::: "memory");
        if (slab > 0) previous.release();
        previous = ring;
        ring.advance();
        meanwhile();
    }
    asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
    pin(sums);
    if (slabs > 0) previous.release();
}
