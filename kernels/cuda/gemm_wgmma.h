// GEMM's consumers on Hopper. Four warps together multiply 64 columns of B by TILE_M rows of A with
// one wgmma instruction, which reads both from shared memory and runs in the background.
#pragma once
#include "gemm_ring.h"

static_assert(WARPS_N % 4 == 0, "wgmma needs groups of four warps along N");
static_assert(SlabA::ALONG_K || TILE_M % DEPTH == 0, "a warp must take whole panels of A");

// wgmma names every register of a strip, in groups of four. GROUPS_n lists the groups after the
// first for a TILE_M of n, each with its operands' numbers. The two descriptors are %0 and %1.
#define GROUPS_8(F)
#define GROUPS_16(F) GROUPS_8(F) F(1, 6, 7, 8, 9)
#define GROUPS_24(F) GROUPS_16(F) F(2, 10, 11, 12, 13)
#define GROUPS_32(F) GROUPS_24(F) F(3, 14, 15, 16, 17)
#define GROUPS_40(F) GROUPS_32(F) F(4, 18, 19, 20, 21)
#define GROUPS_48(F) GROUPS_40(F) F(5, 22, 23, 24, 25)
#define GROUPS_56(F) GROUPS_48(F) F(6, 26, 27, 28, 29)
#define GROUPS_64(F) GROUPS_56(F) F(7, 30, 31, 32, 33)
#define GROUPS_72(F) GROUPS_64(F) F(8, 34, 35, 36, 37)
#define GROUPS_80(F) GROUPS_72(F) F(9, 38, 39, 40, 41)
#define GROUPS_88(F) GROUPS_80(F) F(10, 42, 43, 44, 45)
#define GROUPS_96(F) GROUPS_88(F) F(11, 46, 47, 48, 49)
#define GROUPS_104(F) GROUPS_96(F) F(12, 50, 51, 52, 53)
#define GROUPS_112(F) GROUPS_104(F) F(13, 54, 55, 56, 57)
#define GROUPS_120(F) GROUPS_112(F) F(14, 58, 59, 60, 61)
#define GROUPS_128(F) GROUPS_120(F) F(15, 62, 63, 64, 65)
#define GROUPS_136(F) GROUPS_128(F) F(16, 66, 67, 68, 69)
#define GROUPS_144(F) GROUPS_136(F) F(17, 70, 71, 72, 73)
#define GROUPS_152(F) GROUPS_144(F) F(18, 74, 75, 76, 77)
#define GROUPS_160(F) GROUPS_152(F) F(19, 78, 79, 80, 81)
#define GROUPS_168(F) GROUPS_160(F) F(20, 82, 83, 84, 85)
#define GROUPS_176(F) GROUPS_168(F) F(21, 86, 87, 88, 89)
#define GROUPS_184(F) GROUPS_176(F) F(22, 90, 91, 92, 93)
#define GROUPS_192(F) GROUPS_184(F) F(23, 94, 95, 96, 97)
#define GROUPS_200(F) GROUPS_192(F) F(24, 98, 99, 100, 101)
#define GROUPS_208(F) GROUPS_200(F) F(25, 102, 103, 104, 105)
#define GROUPS_216(F) GROUPS_208(F) F(26, 106, 107, 108, 109)
#define GROUPS_224(F) GROUPS_216(F) F(27, 110, 111, 112, 113)
#define GROUPS_232(F) GROUPS_224(F) F(28, 114, 115, 116, 117)
#define GROUPS_240(F) GROUPS_232(F) F(29, 118, 119, 120, 121)
#define GROUPS_248(F) GROUPS_240(F) F(30, 122, 123, 124, 125)
#define GROUPS_256(F) GROUPS_248(F) F(31, 126, 127, 128, 129)

#define GROUP_NAMES(i, a, b, c, d) ", %" #a ", %" #b ", %" #c ", %" #d
#define GROUP_SUMS(i, a, b, c, d) , FOUR_SUMS(strip[i])
#define FOUR_SUMS(group) SUM(group[0]), SUM(group[1]), SUM(group[2]), SUM(group[3])
#define STRIP_NAMES "%2, %3, %4, %5" JOIN(GROUPS_, TILE_M)(GROUP_NAMES)
#define STRIP_SUMS FOUR_SUMS(strip[0]) JOIN(GROUPS_, TILE_M)(GROUP_SUMS)

#define JOIN_NOW(first, second) first##second
#define JOIN(first, second) JOIN_NOW(first, second)
#define TEXT_NOW(value) #value
#define TEXT(value) TEXT_NOW(value)

// The options say: negate neither operand, and which operands run along M or N.
#if INPUT == I8
#define SUM(sum) "+r"(sum)
#define OPTIONS ""
#else
#define SUM(sum) "+f"(sum)
#if INPUT_IS_SMALL_FLOAT
#define OPTIONS ", 1, 1"
#elif TRANSPOSE_A
#define OPTIONS ", 1, 1, " TEXT(TRANSPOSE_B) ", 0"
#else
#define OPTIONS ", 1, 1, " TEXT(TRANSPOSE_B) ", 1"
#endif
#endif

#if INPUT == I8
#define DEPTH_AND_TYPES "k32.s32.s8.s8"
#elif INPUT == F8E4M3
#define DEPTH_AND_TYPES "k32.f32.e4m3.e4m3"
#elif INPUT == F8E5M2
#define DEPTH_AND_TYPES "k32.f32.e5m2.e5m2"
#elif INPUT == F16
#define DEPTH_AND_TYPES "k16.f32.f16.f16"
#else
#define DEPTH_AND_TYPES "k16.f32.bf16.bf16"
#endif

// One instruction takes a step of 32 bytes along K.
constexpr int STEPS = 4, STEP_DEPTH = DEPTH / STEPS;

// The descriptors are marked as outputs only so that their numbers do not depend on TILE_M.
#define START_STEP(adds) \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" TEXT(TILE_M) DEPTH_AND_TYPES \
                 " {" STRIP_NAMES "}, %0, %1, " #adds OPTIONS ";" \
                 : "+l"(b), "+l"(a), STRIP_SUMS::"memory")

// Starts to add a step's products to the strip, or else to overwrite it with them.
INLINE void start_step(Strip &strip, u64 b, u64 a, bool adds = true) {
    if (adds) START_STEP(1);
    else START_STEP(0);
}

INLINE void begin_steps() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
INLINE void end_steps() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

// Waits for all but the latest PENDING groups of steps.
template <int PENDING> INLINE void await_steps() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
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
INLINE void pin(Strip &strip) { asm volatile("" : STRIP_SUMS::"memory"); }

INLINE void pin(Sums &sums) {
    UNROLLED for (Strip &strip : sums) pin(strip);
}

#if SUMS_IN_PARTS
// Adds the products of the ring's next slabs to the sums, one strip of one slab at a time. While
// four warps add up such a part, the block's other warps keep the tensor cores busy.
template <typename Work>
INLINE void multiply_slabs(Sums &sums, Ring &ring, u32 warp, int slabs, Work meanwhile) {
    const u32 row = warp_row(warp), column = warp_column(warp) / 64 * 64;
    NOT_UNROLLED for (int slab = 0; slab < slabs; slab++) {
        ring.await_filled();
        UNROLLED for (int s = 0; s < STRIPS; s++) {
            Strip part;
            pin(part);
            begin_steps();
            UNROLLED for (int step = 0; step < STEPS; step++) {
                const u32 deep = step * STEP_DEPTH;
                const u64 b = descriptor<SlabB>(ring.slab_b(), column + s * STRIP_DISTANCE, deep);
                start_step(part, b, descriptor<SlabA>(ring.slab_a(), row, deep), step > 0);
            }
            end_steps();
            if (s == 0) meanwhile();
            await_steps<0>();
            pin(part);
            if (s == STRIPS - 1) ring.release();
            UNROLLED for (int i = 0; i < TILE_M / 8; i++) UNROLLED for (int j = 0; j < 4; j++)
                sums[s][i][j] += part[i][j];
            pin(sums[s]);
        }
        ring.advance();
    }
}

#else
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
        begin_steps();
        UNROLLED for (int step = 0; step < STEPS; step++) {
            const u32 deep = step * STEP_DEPTH;
            const u64 a = descriptor<SlabA>(ring.slab_a(), row, deep);
            UNROLLED for (int s = 0; s < STRIPS; s++) {
                const u64 b = descriptor<SlabB>(ring.slab_b(), column + s * STRIP_DISTANCE, deep);
                start_step(sums[s], b, a);
            }
        }
        end_steps();
        await_steps<1>();
        if (slab > 0) previous.release();
        previous = ring;
        ring.advance();
        meanwhile();
    }
    await_steps<0>();
    pin(sums);
    if (slabs > 0) previous.release();
}
#endif
