// GEMM's portable arithmetic: at each step along K, a work-item adds an outer product to its sums.

#define STEPS (DEPTH / LOCAL_SPLIT)

// A CPU broadcasts single elements of B straight from memory.
#if DIRECT || VECTOR == 1 || TILE_N % 2
#define VECTOR_N 1
#elif VECTOR == 2 || TILE_N % 4
#define VECTOR_N 2
#else
#define VECTOR_N 4
#endif

// A slab is DEPTH padded lines, each a side of the macro tile long. Its layout is their pitch.
#define LAYOUT_A (MACRO_M + PAD_A)
#define LAYOUT_B (MACRO_N + PAD_B)
#define SLAB_A ROUND_UP(DEPTH * LAYOUT_A, DIRECT ? 1 : 16)
#define SLAB_B ROUND_UP(DEPTH * LAYOUT_B, DIRECT ? 1 : 16)

// The element whose row and K are `own + hop`, where `hop` is mostly a constant.
INLINE SLAB_SPACE Real *place(SLAB_SPACE Real *slab, int2 own, int2 hop, int pitch) {
    return slab + opaque(own.y * pitch + own.x) + (hop.y * pitch + hop.x);
}

// A work-item's first row and column in the macro tile. Its vectors interleave with the others'.
INLINE int2 own_corner(void) {
    const uint item = get_local_id(0) % (WG_M * WG_N);
#if WARP_M
    // Each four lanes form a square: NVIDIA's local memory serves such pairs in half the time.
    const uint warp = item / 32, square = item % 32 / 4;
    const uint down = warp % (WG_M / WARP_M) * WARP_M + square % (WARP_M / 2) * 2 + item % 2;
    const uint across =
        warp / (WG_M / WARP_M) * (32 / WARP_M) + square / (WARP_M / 2) * 2 + item / 2 % 2;
#else
    const uint down = item % WG_M, across = item / WG_M;
#endif
    return (int2)(down * VECTOR, across * VECTOR_N);
}

// How far its i-th row and j-th column lie from there.
#define ROW_OF(i) ((i) / VECTOR * WG_M * VECTOR + (i) % VECTOR)
#define COLUMN_OF(j) ((j) / VECTOR_N * WG_N * VECTOR_N + (j) % VECTOR_N)

// A work-item's elements of A and B for one step.
typedef struct { Simd a[TILE_M / SIMD]; Real b[TILE_N]; } Fragments;

INLINE void clear_fragments(Fragments *fragments) {
    UNROLLED for (int i = 0; i < TILE_M / SIMD; i++) fragments->a[i] = 0;
    UNROLLED for (int j = 0; j < TILE_N; j++) fragments->b[j] = 0;
}

INLINE void copy_fragments(Fragments *to, const Fragments *from) {
    UNROLLED for (int i = 0; i < TILE_M / SIMD; i++) to->a[i] = from->a[i];
    UNROLLED for (int j = 0; j < TILE_N; j++) to->b[j] = from->b[j];
}

// Reads a vector, which padding may have left unaligned.
#define READ(width, pad, from) \
    ((pad) % width == 0 ? *(SLAB_SPACE VECTOR_OF(REAL, width) *)(from) : VLOAD(width, from))

// The loops count by one: NVIDIA's compiler does not unroll a single turn with a longer stride.
INLINE void read_fragments(Fragments *to, SLAB_SPACE Real *a, SLAB_SPACE Real *b, int step) {
    const int k = own_team() * STEPS;
    UNROLLED for (int vector = 0; vector < TILE_M / VECTOR; vector++) {
        const int i = vector * VECTOR;
        SLAB_SPACE Real *from = place(a, (int2)(own_corner().x, k), (int2)(ROW_OF(i), step), LAYOUT_A);
        const union { Column all; Simd at[VECTOR / SIMD]; } read = {READ(VECTOR, PAD_A, from)};
        UNROLLED for (int lane = 0; lane < VECTOR / SIMD; lane++) to->a[i / SIMD + lane] = read.at[lane];
    }
    UNROLLED for (int vector = 0; vector < TILE_N / VECTOR_N; vector++) {
        const int j = vector * VECTOR_N;
        SLAB_SPACE Real *from = place(b, (int2)(own_corner().y, k), (int2)(COLUMN_OF(j), step), LAYOUT_B);
        const LANES_OF(REAL, VECTOR_N) read = {READ(VECTOR_N, PAD_B, from)};
        UNROLLED for (int lane = 0; lane < VECTOR_N; lane++) to->b[j + lane] = read.at[lane];
    }
}

// In a zigzag each multiply-add shares a factor with the last, which spares a GPU's register banks.
INLINE void multiply(Sums *sums, const Fragments *from) {
    const bool by_rows = ORDER >= 2, zigzag = ORDER % 2;
    const int lines = by_rows ? TILE_M / SIMD : TILE_N, length = by_rows ? TILE_N : TILE_M / SIMD;
    UNROLLED for (int line = 0; line < lines; line++) UNROLLED for (int n = 0; n < length; n++) {
        const int at = zigzag && line % 2 ? length - 1 - n : n;
        const int i = by_rows ? line : at, j = by_rows ? at : line;
        sums->at[j][i] += from->a[i] * from->b[j];
    }
}
