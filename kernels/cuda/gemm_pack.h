// Kernels that copy an operand into a form that GEMM reads faster, before GEMM is launched.
//
// Both take a batch of matrices `from`, each with `lines` lines of `length` elements. Every line of
// `to` starts on a multiple of 16 bytes, and has room up to the next such multiple. Both run in
// blocks of 256 threads on a grid of any size, whose second dimension walks the batch.
#pragma once
#include "gemm_schedule.h"
#include "unaligned.h"

// Copies unaligned lines to aligned ones. This pays when GEMM reads each element many times.
extern "C" __global__ void __launch_bounds__(256)
gemm_align(int length, int lines, int batch, MATRIX(const Input, from), MATRIX(Input, to)) {
    const Matrix<const Input> from = VIEW(from);
    const Matrix<Input> to = VIEW(to);
    constexpr int CHUNK = CHUNK_BYTES / sizeof(Input);
    follow_earlier_kernels();
    const u64 line_chunks = ceil_div(length, CHUNK);
    const u64 first = blockIdx.x * 256ull + threadIdx.x, threads = gridDim.x * 256ull;
    for (int product = blockIdx.y; product < batch; product += gridDim.y)
        NOT_UNROLLED for (u64 chunk = first; chunk < line_chunks * lines; chunk += threads) {
            const int line = chunk / line_chunks, within = chunk % line_chunks * CHUNK;
            UnalignedRead<4> read;
            read.start(from.at(product, line, within), min(length - within, CHUNK) * sizeof(Input));
            *(uint4 *)to.at(product, line, within) = read.chunk();
        }
}

#if INPUT_IS_8_BITS
// Byte `index` of each of four words.
INLINE u32 gather_bytes(const u32 *words, u32 index) {
    const u32 selector = index | (4 + index) << 4;
    return __byte_perm(__byte_perm(words[0], words[1], selector),
                       __byte_perm(words[2], words[3], selector), 0x5410);
}

// Transposes 8-bit matrices, which the tensor cores read only along K. A block takes 128 by 128
// bytes at a time. A thread reads 4 bytes from each of 16 lines, and writes 16 to each of 4.
extern "C" __global__ void __launch_bounds__(256)
gemm_turn(int length, int lines, int batch, MATRIX(const Input, from), MATRIX(Input, to)) {
    const Matrix<const Input> from = VIEW(from);
    const Matrix<Input> to = VIEW(to);
    follow_earlier_kernels();
    const u32 across = ceil_div(length, 128), squares = across * ceil_div(lines, 128);
    const u32 warp = threadIdx.x / 32;
    for (int product = blockIdx.y; product < batch; product += gridDim.y)
        NOT_UNROLLED for (u32 square = blockIdx.x; square < squares; square += gridDim.x) {
            const int within = square % across * 128 + warp % 4 * 32 + lane() % 8 * 4;
            const int line = square / across * 128 + warp / 4 * 64 + lane() / 8 * 16;
            if (line >= lines) continue;
            const int bytes = min(length - within, 4);
            UnalignedRead<1> reads[16];
            UNROLLED for (int i = 0; i < 16; i++)
                reads[i].start(from.at(product, line + i, within), line + i < lines ? bytes : 0);
            u32 words[16];
            UNROLLED for (int i = 0; i < 16; i++) words[i] = reads[i].word(0);
            UNROLLED for (int i = 0; i < 4; i++) {
                const uint4 chunk = {gather_bytes(words, i), gather_bytes(words + 4, i),
                                     gather_bytes(words + 8, i), gather_bytes(words + 12, i)};
                if (i < bytes) *(uint4 *)to.at(product, within + i, line) = chunk;
            }
        }
}
#endif
