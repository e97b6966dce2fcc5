// GEMM's arithmetic on NVIDIA's tensor cores, for 16-bit floats and doubles. All extents are powers
// of two.
//
// A warp is 4 work-items along M by 8 along N. The instructions want neighbouring sums in a row,
// and D is column-major, so they compute the transpose: B is their first factor and A their second.

#if INPUT_BITS == 16
#define STEP 16 // the extent along K of one instruction
#define UNIT 8  // elements of a line that one warp-wide read takes
typedef uint Piece;
#else
#define STEP 8
#define UNIT 4
typedef double Piece;
#endif
#define STEPS (DEPTH / STEP / LOCAL_SPLIT)
#define BANK_ROW (1024 / INPUT_BITS) // elements that span all banks

// A slab keeps the orientation that it has in global memory.
#define SLAB_A (DEPTH * MACRO_M)
#define SLAB_B (DEPTH * MACRO_N)
#define LAYOUT_A ((Layout){BY_K_A ? DEPTH : MACRO_M, BY_K_A})
#define LAYOUT_B ((Layout){BY_K_B ? DEPTH : MACRO_N, BY_K_B})

typedef struct { uint pitch; bool by_k; } Layout;

// Units change places within their line, so that those read together lie in different banks.
INLINE int swizzle(int2 at, Layout in) {
    const uint plain = in.by_k ? at.x * in.pitch + at.y : at.y * in.pitch + at.x;
    const uint longer = in.pitch > BANK_ROW ? in.pitch : BANK_ROW;
    const uint shorter = in.pitch + BANK_ROW - longer;
    return plain ^ plain / longer % (shorter / UNIT) * UNIT;
}

// The element at `own + hop`, which share no bits. Most of a constant hop ends up in the instruction.
INLINE __local Staged *place(__local Staged *slab, int2 own, int2 hop, Layout in) {
    const int far = swizzle(hop, in), near = far & ((in.pitch - 1) & (BANK_ROW - UNIT));
    return slab + opaque(swizzle(own, in) ^ near) + (far - near);
}

INLINE int2 warp_corner(void) {
    const uint warp = get_local_id(0) % (WG_M * WG_N) / 32;
    return (int2)(warp % (WG_M / 4) * 4 * TILE_M, warp / (WG_M / 4) * 8 * TILE_N);
}

// A work-item's first row and column in the macro tile, and how far its other sums lie from there.
INLINE int2 own_corner(void) {
    const uint lane = get_local_id(0) % 32;
    return warp_corner() + (int2)(lane % 4 * 2, lane / 4);
}
#define ROW_OF(i) ((i) / 2 * 8 + (i) % 2)
#define COLUMN_OF(j) (8 * (j))

// A work-item's pieces of each 8 rows, for the first and the second half of a step.
typedef struct { Piece a[TILE_M / 2][2], b[TILE_N][2]; } Fragments;

INLINE void clear_fragments(Fragments *fragments) {
    UNROLLED for (int i = 0; i < TILE_M / 2; i++) fragments->a[i][0] = fragments->a[i][1] = 0;
    UNROLLED for (int j = 0; j < TILE_N; j++) fragments->b[j][0] = fragments->b[j][1] = 0;
}

INLINE void copy_fragments(Fragments *to, const Fragments *from) {
    UNROLLED for (int i = 0; i < TILE_M; i++) to->a[i / 2][i % 2] = from->a[i / 2][i % 2];
    UNROLLED for (int j = 0; j < 2 * TILE_N; j++) to->b[j / 2][j % 2] = from->b[j / 2][j % 2];
}

// Reads the pieces of 16 rows. The first factor's registers pair up by rows, the second's along K.
INLINE void read_block(Piece (*to)[2], __local Staged *slab, int2 corner, int2 hop, Layout in,
                       bool first) {
    const uint lane = get_local_id(0) % 32;
#if INPUT_BITS == 16
    const uint line = lane % 8, near = lane / 8 % 2 * 8, far = lane / 16 * 8;
    const int2 own = corner + (first ? (int2)(near, far) : (int2)(far, near)) +
                     (in.by_k ? (int2)(line, 0) : (int2)(0, line));
    const uint address = local_address(place(slab, own, hop, in));
    uint read[4];
#define LOAD_MATRICES(order)                                                          \
    __asm__ volatile("ldmatrix.sync.aligned.m8n8.x4" order ".shared.b16 {%0, %1, %2, %3}, [%4];" \
                 : "=r"(read[0]), "=r"(read[1]), "=r"(read[2]), "=r"(read[3])         \
                 : "r"(address) : "memory")
    if (in.by_k) LOAD_MATRICES("");
    else LOAD_MATRICES(".trans");
    UNROLLED for (int i = 0; i < 4; i++) to[first ? i % 2 : i / 2][first ? i / 2 : i % 2] = read[i];
#else
    const int2 own = corner + (int2)(lane / 4, lane % 4);
    UNROLLED for (int i = 0; i < 4; i++)
        to[i / 2][i % 2] = *place(slab, own, hop + (int2)(i / 2 * 8, i % 2 * 4), in);
#endif
}

INLINE void read_fragments(Fragments *to, __local Staged *a, __local Staged *b, int step) {
    const int2 corner = warp_corner();
    const int k = own_team() * STEPS * STEP;
    UNROLLED for (int i = 0; i < TILE_M / 2; i += 2)
        read_block(&to->a[i], a, (int2)(corner.x, k), (int2)(8 * i, step * STEP), LAYOUT_A, false);
    UNROLLED for (int j = 0; j < TILE_N; j += 2)
        read_block(&to->b[j], b, (int2)(corner.y, k), (int2)(8 * j, step * STEP), LAYOUT_B, true);
}

#if BFLOAT
#define NARROW "bf16"
#else
#define NARROW "f16"
#endif
#if INPUT_BITS == 16
#define MMA "mma.sync.aligned.m16n8k16.row.col.f32." NARROW "." NARROW ".f32"
#define SUM "+f"
#define PIECE "r"
#else
#define MMA "mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64"
#define SUM "+d"
#define PIECE "d"
#endif

INLINE void multiply(Sums *sums, const Fragments *from) {
    UNROLLED for (int j = 0; j < TILE_N; j += 2) UNROLLED for (int i = 0; i < TILE_M / 2; i++) {
        Real *left = &sums->at[j][2 * i], *right = &sums->at[j + 1][2 * i];
        __asm__ volatile(MMA " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                     : SUM(left[0]), SUM(left[1]), SUM(right[0]), SUM(right[1])
                     : PIECE(from->b[j][0]), PIECE(from->b[j + 1][0]), PIECE(from->b[j][1]),
                       PIECE(from->b[j + 1][1]), PIECE(from->a[i][0]), PIECE(from->a[i][1]));
    }
}

// A work-item's sums lie in pairs, and stores of 4 bytes would waste most of the memory's bandwidth.
// So four work-items exchange four pairs each, and each then holds 8 adjacent rows.
#define STORES_RUNS (OUTPUT_BITS == 16 && GLOBAL_SPLIT == 1 && TILE_M >= 8)
#if STORES_RUNS
INLINE void store_runs(const Sums *sums, Real alpha, __global Output *corner, long across) {
    const uint lane = get_local_id(0) % 4;
    UNROLLED for (int j = 0; j < TILE_N; j++) UNROLLED for (int i = 0; i < TILE_M; i += 8) {
        LANES_OF(uint, 4) pairs;
        UNROLLED for (int pair = 0; pair < 4; pair++) {
            const Real *own = &sums->at[j][i + 2 * pair];
            __asm__("cvt.rn." NARROW "x2.f32 %0, %1, %2;"
                    : "=r"(pairs.at[pair]) : "f"(alpha * own[1]), "f"(alpha * own[0]));
        }
        UNROLLED for (int bit = 1; bit <= 2; bit++) UNROLLED for (int pair = 0; pair < 4; pair++) {
            if (pair & bit) continue;
            uint moved = lane & bit ? pairs.at[pair] : pairs.at[pair | bit];
            __asm__ volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, -1;" : "+r"(moved) : "r"(bit));
            if (lane & bit) pairs.at[pair] = moved;
            else pairs.at[pair | bit] = moved;
        }
        // The work-item's own corner lies 2 * lane rows down, and its run starts at 8 * lane.
        *(__global uint4 *)(corner + 6 * lane + ROW_OF(i) + COLUMN_OF(j) * across) = pairs.all;
    }
}
#endif
