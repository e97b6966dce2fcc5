// Reads a few bytes from any address in global memory, by loading the aligned words that hold them.
#pragma once
#include "ptx.h"

// A read of up to 4 * WORDS bytes. Starting it and using it are separate steps, so that a thread
// can have many reads under way. It loads no word that holds none of the bytes.
template <int WORDS> struct UnalignedRead {
    u32 loaded[WORDS + 1];
    int skipped, bytes;

    INLINE void start(const void *from, int count) {
        skipped = (u64)from % 4;
        bytes = count;
        const u32 *words = (const u32 *)((const u8 *)from - skipped);
        const int end = bytes > 0 ? skipped + bytes : 0;
        UNROLLED for (int i = 0; i <= WORDS; i++) loaded[i] = 4 * i < end ? __ldca(words + i) : 0;
    }

    // Word i of the bytes, with zeros after the last of them.
    INLINE u32 word(int i) const {
        const u32 mask = __funnelshift_lc(~0u, 0, max(8 * bytes - 32 * i, 0));
        return __funnelshift_r(loaded[i], loaded[i + 1], 8 * skipped) & mask;
    }

    INLINE uint4 chunk() const { return {word(0), word(1), word(2), word(3)}; }
};
