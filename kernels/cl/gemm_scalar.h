// GEMM's portable arithmetic: at each step along K, a work-item adds an outer product to its sums.

#define STEPS (DEPTH / LOCAL_SPLIT)

// A slab is DEPTH lines, each one side of the macro tile long.
#if DIRECT
#define SLAB_SPACE __global
#define SLAB_A (DEPTH * MACRO_M)
#define SLAB_B (DEPTH * MACRO_N)
#else
#define SLAB_SPACE __local
#define SLAB_A ROUND_UP(DEPTH * PITCH_A, 16)
#define SLAB_B ROUND_UP(DEPTH * PITCH_B, 16)
#endif
#define PITCH_A (MACRO_M + PAD_A)
#define PITCH_B (MACRO_N + PAD_B)
#define PLACE_A(row, k) ((k) * PITCH_A + (row))
#define PLACE_B(row, k) ((k) * PITCH_B + (row))

// A CPU broadcasts single elements of B straight from memory.
#if DIRECT || VECTOR == 1 || TILE_N % 2
#define VECTOR_N 1
#elif VECTOR == 2 || TILE_N % 4
#define VECTOR_N 2
#else
#define VECTOR_N 4
#endif
#define VECTORS_M (TILE_M / VECTOR)
#define VECTORS_N (TILE_N / VECTOR_N)

typedef VECTOR_OF(REAL, VECTOR) Column;
typedef struct { Column at[TILE_N][VECTORS_M]; } Sums;
typedef struct { Column a[VECTORS_M]; Real b[TILE_N]; } Fragments;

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
#define ROW_OF(i) ((i) * WG_M * VECTOR)
#define COLUMN_OF(j) ((j) / VECTOR_N * WG_N * VECTOR_N + (j) % VECTOR_N)

INLINE int own_team(void) {
    return LOCAL_SPLIT > 1 ? (uint)get_local_id(0) / (WG_M * WG_N) : 0;
}

#define EACH_SUM(loop) \
    loop for (int j = 0; j < TILE_N; j++) loop for (int i = 0; i < VECTORS_M; i++)

INLINE void clear_sums(Sums *sums) {
    EACH_SUM(HOT_LOOP) sums->at[j][i] = 0;
}

INLINE void clear_fragments(Fragments *fragments) {
    UNROLLED for (int i = 0; i < VECTORS_M; i++) fragments->a[i] = 0;
    UNROLLED for (int j = 0; j < TILE_N; j++) fragments->b[j] = 0;
}

// Padding may leave a line unaligned.
#define READ_SLAB(width, pitch, from)                                            \
    ((pitch) % width == 0 ? *(const SLAB_SPACE VECTOR_OF(REAL, width) *)(from) \
                          : VLOAD(width, from))

INLINE void read_fragments(Fragments *to, const SLAB_SPACE Real *a, const SLAB_SPACE Real *b,
                           int step) {
    const int2 corner = own_corner();
    a += PLACE_A(corner.x, own_team() * STEPS);
    b += PLACE_B(corner.y, own_team() * STEPS);
    UNROLLED for (int i = 0; i < VECTORS_M; i++)
        to->a[i] = READ_SLAB(VECTOR, PITCH_A, a + PLACE_A(ROW_OF(i), step));
    UNROLLED for (int j = 0; j < TILE_N; j += VECTOR_N) {
        LANES_OF(REAL, VECTOR_N) read;
        read.all = READ_SLAB(VECTOR_N, PITCH_B, b + PLACE_B(COLUMN_OF(j), step));
        UNROLLED for (int lane = 0; lane < VECTOR_N; lane++) to->b[j + lane] = read.at[lane];
    }
}

INLINE void multiply(Sums *sums, const Fragments *from) {
    EACH_SUM(UNROLLED) sums->at[j][i] += from->a[i] * from->b[j];
}

#if LOCAL_SPLIT > 1
// Leaves the total of all teams with the first.
INLINE void add_up_teams(Sums *sums, __local Real *memory) {
    __local Column *own = (__local Column *)memory + get_local_id(0) % (WG_M * WG_N);
    UNROLL_BY(1) for (int team = 1; team < LOCAL_SPLIT; team++) {
        if (own_team() == team)
            EACH_SUM(HOT_LOOP) own[(j * VECTORS_M + i) * WG_M * WG_N] = sums->at[j][i];
        barrier(CLK_LOCAL_MEM_FENCE);
        if (own_team() == 0)
            EACH_SUM(HOT_LOOP) sums->at[j][i] += own[(j * VECTORS_M + i) * WG_M * WG_N];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
}
#endif

INLINE void store_sums(const Sums *sums, const Target *to, Tile tile) {
    const int2 corner = own_corner();
    if (own_team() != 0) return;
    if (UNROLL && stores_vectors(to, tile, VECTOR)) {
        EACH_SUM(HOT_LOOP) STORE_SCALED(VECTOR, sums->at[j][i], to, tile, corner.x + ROW_OF(i),
                                        corner.y + COLUMN_OF(j));
        return;
    }
    // A copy that a short loop can index: the sums themselves must stay in registers.
    LANES_OF(REAL, VECTOR) copy[TILE_N][VECTORS_M];
    EACH_SUM(HOT_LOOP) copy[j][i].all = sums->at[j][i];
    EACH_SUM(UNROLL_BY(1)) HOT_LOOP for (int lane = 0; lane < VECTOR; lane++)
        store_element(copy[j][i].at[lane], to, tile, corner.x + ROW_OF(i) + lane,
                      corner.y + COLUMN_OF(j));
}
