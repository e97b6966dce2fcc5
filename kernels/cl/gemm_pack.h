// Copies an operand of GEMM into aligned, zero-padded panels of `side` rows by `padded_k`, in which
// neighbours run down the rows. `by_k` says whether they run along K in the operand.

typedef struct {
    const __global Input *from;
    long down, across;
    int rows, k;
    __global Operand *to;
    int side, padded_k;
    bool by_k;
} Packing;

#if DIRECT
#define PACK_ITEMS 16

INLINE Real widened(const __global Input *from) {
#if INPUT_BITS == 16
    return LOAD_NARROW(1, from);
#else
    return *from;
#endif
}

// On a CPU, each work-item moves one slab.
INLINE void pack(Packing job, long batch_stride, long count) {
    const long index = get_global_id(0), panels = CEIL_DIV(job.rows, job.side), slabs = job.padded_k / DEPTH;
    if (index >= count) return;
    const long product = index / (panels * slabs), within = index % (panels * slabs);
    const int panel = job.by_k ? within / slabs : within % panels, row = panel * job.side;
    const int start = (job.by_k ? within % slabs : within / panels) * DEPTH;
    const __global Input *restrict from = job.from + product * batch_stride + row * job.down + start * job.across;
    __global Real *restrict to = job.to + ((product * panels + panel) * job.padded_k + start) * job.side;

    if (row + job.side <= job.rows && start + DEPTH <= job.k && (job.by_k ? job.across : job.down) == 1) {
        for (int j = 0; j < DEPTH; j++) UNROLLED for (int i = 0; i < job.side; i++)
            to[j * job.side + i] = widened(from + (job.by_k ? i * job.down + j : i + j * job.across));
        return;
    }
    UNROLL_BY(1) for (int j = 0; j < DEPTH; j++) UNROLL_BY(1) for (int i = 0; i < job.side; i++) {
        const bool inside = row + i < job.rows && start + j < job.k;
        to[j * job.side + i] = inside ? widened(from + i * job.down + j * job.across) : 0;
    }
}
#define PACK(job, batch_stride, count) pack(job, batch_stride, count)

#else
#define PACK_ITEMS 64
#define SQUARE 32

#if INPUT_BITS == 16
typedef ushort Bits;
#else
typedef Real Bits;
#endif

// On a GPU, each work-group moves a square through local memory, so that neighbouring work-items
// touch neighbouring elements on both sides.
INLINE void pack(Packing job, long batch_stride, __local Bits (*square)[SQUARE + 1]) {
    const int padded_rows = ROUND_UP(job.rows, job.side), passes = SQUARE * SQUARE / PACK_ITEMS;
    const uint high = CEIL_DIV(padded_rows, SQUARE), wide = CEIL_DIV(job.padded_k, SQUARE);
    const uint product = (uint)get_group_id(0) / (high * wide), within = (uint)get_group_id(0) % (high * wide);
    const int top = (job.by_k ? within / wide : within % high) * SQUARE;
    const int left = (job.by_k ? within % wide : within / high) * SQUARE;
    const int lane = get_local_id(0) % SQUARE, line = get_local_id(0) / SQUARE * passes;

    const int i = job.by_k ? line : lane, j = job.by_k ? lane : line;
    const int rows = job.rows - top - i, columns = job.k - left - j;
    const int inside = job.by_k ? (columns > 0 ? rows : 0) : (rows > 0 ? columns : 0);
    const __global Bits *from = (const __global Bits *)job.from + product * batch_stride;
    from += (top + i) * job.down + (left + j) * job.across;
    UNROLLED for (int pass = 0; pass < passes; pass++, from += job.by_k ? job.down : job.across)
        square[job.by_k ? j : j + pass][job.by_k ? i + pass : i] = pass < inside ? *from : 0;
    barrier(CLK_LOCAL_MEM_FENCE);

    const int row = top + lane, in_panel = row % job.side;
    __global Bits *to = (__global Bits *)job.to + ((long)product * padded_rows + row - in_panel) * job.padded_k;
    to += (long)(left + line) * job.side + in_panel;
    const int wanted = row < padded_rows ? job.padded_k - left - line : 0;
    Bits values[SQUARE * SQUARE / PACK_ITEMS];
    UNROLLED for (int pass = 0; pass < passes; pass++) values[pass] = square[line + pass][lane];
    UNROLLED for (int pass = 0; pass < passes; pass++) if (pass < wanted) to[pass * job.side] = values[pass];
}
#define PACK(job, batch_stride, count)       \
    __local Bits square[SQUARE][SQUARE + 1]; \
    pack(job, batch_stride, square)
#endif

#define PACKER(name, side, by_k)                                                                   \
    __kernel __attribute__((reqd_work_group_size(PACK_ITEMS, 1, 1)))                               \
    void name(int rows, int k, int padded_k, long count, MATRIX(const Input, from),                \
              __global Operand *restrict to) {                                                     \
        const Packing job = {VIEW(from, 0), rows, k, to, side, padded_k, by_k};                    \
        PACK(job, from_batch, count);                                                              \
    }

#if PACK_A
PACKER(gemm_pack_a, MACRO_M, GIVEN_BY_K_A)
#endif
#if PACK_B
PACKER(gemm_pack_b, MACRO_N, GIVEN_BY_K_B)
#endif
