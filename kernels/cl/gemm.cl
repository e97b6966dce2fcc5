// D = alpha op(A) op(B) + beta C for a batch of column-major matrices, as in BLAS.
//
// A work-group computes a macro tile of D, WG_M * TILE_M by WG_N * TILE_N. It walks along K in
// slabs of DEPTH, which it stages in local memory, and each work-item keeps its TILE_M by TILE_N
// sums in registers. Sizes, strides, alpha and beta are arguments, so that one program serves
// every problem. The host refuses parameters that do not fit together, the problem or the device.

// The problem's kind.
#ifndef INPUT_BITS
#define INPUT_BITS 32 // A and B hold floats of 16, 32 or 64 bits; those of 16 are summed in 32
#endif
#ifndef OUTPUT_BITS
#define OUTPUT_BITS INPUT_BITS // the same for C and D
#endif
#ifndef BFLOAT
#define BFLOAT 0 // 1: the floats of 16 bits are bfloat16, not halves
#endif
#ifndef TRANSPOSE_A
#define TRANSPOSE_A 0 // 1: neighbours in A's memory run along K, not M
#endif
#ifndef TRANSPOSE_B
#define TRANSPOSE_B 0 // 1: neighbours in B's memory run along N, not K
#endif

// How the work is divided.
#ifndef WG_M
#define WG_M 8 // work-items of a group along M
#endif
#ifndef WG_N
#define WG_N 8 // and along N
#endif
#ifndef TILE_M
#define TILE_M 4 // elements of D for one work-item along M
#endif
#ifndef TILE_N
#define TILE_N 4 // and along N
#endif
#ifndef DEPTH
#define DEPTH 16 // a slab's extent along K
#endif
#ifndef LOCAL_SPLIT
#define LOCAL_SPLIT 1 // teams of WG_M * WG_N work-items that share each slab, and add up at the end
#endif
#ifndef GLOBAL_SPLIT
#define GLOBAL_SPLIT 1 // work-groups that share a tile's slabs; gemm_reduce adds up their sums
#endif
#ifndef MAPPING
#define MAPPING 1 // groups sweep along M in bands of this many tiles of N; negative swaps the axes
#endif
#ifndef WARP_M
#define WARP_M 0 // each 32 work-items form a block with this many along M; 0 is plain order
#endif

// How operands reach the multipliers.
#ifndef VECTOR
#define VECTOR 1 // adjacent elements of a work-item along M, and along N as far as it divides TILE_N
#endif
#ifndef LOAD
#define LOAD 4 // the most elements in one load from global memory
#endif
#ifndef PREFETCH_GLOBAL
#define PREFETCH_GLOBAL 1 // slabs fetched ahead, 0 to 2; 1 and 2 double the local memory
#endif
#ifndef PREFETCH_LOCAL
#define PREFETCH_LOCAL 0 // steps along K that local memory is read ahead of the multiplication
#endif
#ifndef PAD_A
#define PAD_A 0 // elements added to each line of A's slab, against bank conflicts
#endif
#ifndef PAD_B
#define PAD_B 0 // the same for B
#endif
#ifndef PACK_A
#define PACK_A 0 // 1: gemm_pack_a first copies A into aligned, zero-padded panels
#endif
#ifndef PACK_B
#define PACK_B 0 // the same for B
#endif
#ifndef TEST_A
#define TEST_A 0 // 1: test every access to A, so that B needs no tests even if A is short or unaligned
#endif
#ifndef TEST_B
#define TEST_B 0 // the same for B
#endif
#ifndef DIRECT
#define DIRECT 0 // 1: no local memory; packed panels are read through the cache, as suits a CPU
#endif
#ifndef TENSOR
#define TENSOR 0 // 1: multiply 16-bit floats or doubles on NVIDIA's tensor cores; needs VECTOR 2
#endif
#ifndef STAGES
#define STAGES 0 // 2 or more: a ring of this many slabs, filled by NVIDIA's asynchronous copies
#endif
#ifndef COPY_AFTER
#define COPY_AFTER 0 // steps of a slab that are taken before the next of those copies starts
#endif

// Edges and loops.
#ifndef EDGE
#define EDGE 1 // partial tiles: 0 there are none, 1 test each access, 2 shift the tile back inside
#endif
#ifndef LOOP_TAIL
#define LOOP_TAIL 1 // 0: DEPTH divides K
#endif
#ifndef ORDER
#define ORDER 0 // of the multiply-adds: 0 down each column, 2 along each row; 1 and 3 in a zigzag
#endif
#ifndef UNROLL
#define UNROLL 1 // 1: unroll a slab, and add a loop without tests for whole, aligned tiles
#endif

#include "gemm_tile.h"
#if STAGES || TENSOR
#include "ptx.h"
#endif
#if TENSOR
#include "gemm_tensor.h"
#else
#include "gemm_scalar.h"
#endif
#include "gemm_store.h"
#if PACK_A || PACK_B
#include "gemm_pack.h"
#endif

#define OF(name) name##_A
#define of(name) name##_a
#include "gemm_operand.h"
#define OF(name) name##_B
#define of(name) name##_b
#include "gemm_operand.h"

// All that a work-item carries from one slab to the next.
typedef struct {
    Sums sums;
    Fragments queue[PREFETCH_LOCAL + 1];
    Source a, b;
#if !DIRECT
    Fetched_a fetched_a;
    Fetched_b fetched_b;
#endif
} Work;

// Multiplies the oldest fragments in the queue, and moves the others up. They move element by
// element, because NVIDIA's compiler can lose part of an assignment of whole structs.
INLINE void multiply_next(Work *work) {
    multiply(&work->sums, &work->queue[0]);
    UNROLLED for (int i = 0; i < PREFETCH_LOCAL; i++)
        copy_fragments(&work->queue[i], &work->queue[i + 1]);
}

// Takes some steps of a slab. The queue starts with zeros and runs on from slab to slab, so reading
// ahead hides barriers too. Only the loop over whole slabs is unrolled, to save time in compiling.
INLINE void take_steps(Work *work, SLAB_SPACE Staged *a, SLAB_SPACE Staged *b, int first, int end,
                       bool whole) {
    if (UNROLL && (whole || TENSOR)) UNROLLED for (int step = 0; step < STEPS; step++) {
        if (step < first || step >= end) continue;
        read_fragments(&work->queue[PREFETCH_LOCAL], a, b, step);
        multiply_next(work);
    } else UNROLL_BY(1) for (int step = first; step < end; step++) {
        read_fragments(&work->queue[PREFETCH_LOCAL], a, b, step);
        multiply_next(work);
    }
}

#if !DIRECT
#define BUFFERS (STAGES ? STAGES : PREFETCH_GLOBAL ? 2 : 1)
#define AHEAD (STAGES ? STAGES - 1 : PREFETCH_GLOBAL == 2 ? 2 : 1)
#define BUFFER (SLAB_A + SLAB_B)
#define TEAM_SUMS (LOCAL_SPLIT > 1 ? MACRO_M * MACRO_N * sizeof(Real) / sizeof(Staged) : 0)

// Global memory to registers. `whole` promises a slab that needs no test.
INLINE void fetch(Work *work, bool whole) {
    fetch_a(&work->fetched_a, &work->a, whole);
    fetch_b(&work->fetched_b, &work->b, whole);
}

// Registers to local memory.
INLINE void stash(const Work *work, __local Staged *buffer) {
    stash_a(&work->fetched_a, buffer);
    stash_b(&work->fetched_b, buffer + SLAB_A);
}

#if STAGES
// Global to local memory, in the background.
INLINE void start_copy(Work *work, __local Staged *buffer, bool whole) {
    copy_a(&work->a, buffer, whole);
    copy_b(&work->b, buffer + SLAB_A, whole);
    COMMIT_COPIES();
}
#endif

// Stages the first slab, and sends for those that are fetched ahead of it.
INLINE void fill_pipeline(Work *work, __local Staged *memory, bool whole) {
#if STAGES
    UNROLL_BY(1) for (int i = 0; i < AHEAD; i++) start_copy(work, memory + i * BUFFER, whole);
    AWAIT_COPIES_BUT(STAGES - 2);
#else
    fetch(work, whole);
    stash(work, memory);
    if (PREFETCH_GLOBAL == 2) fetch(work, whole);
#endif
}

// How many slabs can be multiplied while only whole ones are fetched. If the last is whole too,
// all can: that one is then fetched again in place of those beyond it.
INLINE int whole_slabs(const Work *work, int depth) {
    if (!UNROLL || !is_whole_a(&work->a) || !is_whole_b(&work->b)) return 0;
    return depth / DEPTH - (depth % DEPTH ? AHEAD : 0);
}

// Multiplies the slab that starts `current` bytes in, stages another, and returns where the next
// one starts. In bytes, the offset needs no scaling before each read.
INLINE int advance(Work *work, __local Staged *memory, int current, bool whole) {
    const int size = BUFFER * sizeof(Staged), last = (BUFFERS - 1) * size;
    const int next = current == last ? 0 : current + size;
#define AT(bytes) ((__local Staged *)((__local char *)memory + (bytes)))
    __local Staged *a = AT(current), *b = a + SLAB_A;
#if STAGES
    const int early = whole ? COPY_AFTER : 0;
    take_steps(work, a, b, 0, early, whole);
    start_copy(work, AT(BUFFERS == 2 ? next : current == 0 ? last : current - size), whole);
    take_steps(work, a, b, early, STEPS, whole);
    AWAIT_COPIES_BUT(STAGES - 2);
#elif PREFETCH_GLOBAL == 0
    take_steps(work, a, b, 0, STEPS, whole);
    barrier(CLK_LOCAL_MEM_FENCE);
    fetch(work, whole);
    stash(work, AT(next));
#elif PREFETCH_GLOBAL == 1
    fetch(work, whole);
    take_steps(work, a, b, 0, STEPS, whole);
    stash(work, AT(next));
#else
    stash(work, AT(next));
    fetch(work, whole);
    take_steps(work, a, b, 0, STEPS, whole);
#endif
    barrier(CLK_LOCAL_MEM_FENCE);
    return next;
}
#endif

// With GLOBAL_SPLIT, `d` is the workspace: one matrix for each share of each product.
__kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1)))
void gemm(int m, int n, int k, Real alpha, Real beta, MATRIX(const Operand, a),
          MATRIX(const Operand, b), MATRIX(const Result, c), MATRIX(Result, d)) {
    const Tile tile = locate_tile(m, n, k);
    const int slabs = CEIL_DIV(tile.depth, DEPTH);
    Work work;
    clear_sums(&work.sums);
    UNROLLED for (int i = 0; i < PREFETCH_LOCAL; i++) clear_fragments(&work.queue[i]);
    work.a = open_a(VIEW(a, tile.product), tile.row, m, tile);
    work.b = open_b(VIEW(b, tile.product), tile.column, n, tile);

#if DIRECT
    for (long slab = 0; slab < slabs; slab++)
        take_steps(&work, work.a.at + slab * SLAB_A, work.b.at + slab * SLAB_B, 0, STEPS, true);
#else
    __local Staged memory[BUFFERS * BUFFER > TEAM_SUMS ? BUFFERS * BUFFER : TEAM_SUMS]
        __attribute__((aligned(128)));
    int slab = 0, current = 0;
    enter_a(&work.a);
    enter_b(&work.b);
    const int whole = whole_slabs(&work, tile.depth);
    if (whole > 0) fill_pipeline(&work, memory, true);
    else fill_pipeline(&work, memory, false);
    barrier(CLK_LOCAL_MEM_FENCE);
#if UNROLL
    UNROLL_BY(1) for (; slab < whole; slab++) current = advance(&work, memory, current, true);
#endif
    UNROLL_BY(1) for (; slab < slabs; slab++) current = advance(&work, memory, current, false);
#endif
#if STAGES
    AWAIT_COPIES_BUT(0);
    if (LOCAL_SPLIT > 1) barrier(CLK_LOCAL_MEM_FENCE);
#endif
    HOT_LOOP for (int i = 0; i < PREFETCH_LOCAL; i++) multiply_next(&work);

#if LOCAL_SPLIT > 1
    add_up_teams(&work.sums, (__local Real *)memory);
#endif
    const Target target = {m, n, alpha, beta, VIEW(c, tile.product), VIEW(d, tile.matrix)};
    store_sums(&work.sums, &target, tile);
}

#if GLOBAL_SPLIT > 1
// Adds up the shares of one element in a fixed order, so that every run gives the same bits.
__kernel void gemm_reduce(int m, int n, long count, Real alpha, Real beta,
                          const __global Real *shares, MATRIX(const Output, c), MATRIX(Output, d)) {
    const long index = get_global_id(0), area = (long)m * n;
    if (index >= count) return;
    const long product = index / area, within = index % area, row = within % m, column = within / m;
    Real sum = 0;
    for (int share = 0; share < GLOBAL_SPLIT; share++)
        sum += shares[(product * GLOBAL_SPLIT + share) * area + within];
    sum *= alpha;
    if (beta != 0) sum += beta * LOAD_OUTPUT(1, ELEMENT(c, product, row, column));
    STORE_OUTPUT(1, sum, ELEMENT(d, product, row, column));
}
#endif
