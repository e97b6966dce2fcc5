// How a work-item's sums become elements of D.

// Where and how results are written.
typedef struct {
    int m, n;
    Real alpha, beta;
    const __global Result *c;
    long c_down, c_across;
    __global Result *d;
    long d_down, d_across;
} Target;

// Whether the tile is whole, and each run of `width` rows in it is one aligned vector of C and D.
INLINE bool stores_vectors(const Target *to, Tile tile, int width) {
    const size_t bytes = width * sizeof(Result);
    const bool whole = tile.own_row + MACRO_M <= to->m && tile.own_column + MACRO_N <= to->n;
    const bool c_fits = to->c_down == 1 && to->c_across % width == 0 && IS_ALIGNED(to->c, bytes);
    const bool d_fits = to->d_down == 1 && to->d_across % width == 0 && IS_ALIGNED(to->d, bytes);
    return (EDGE == 0 || whole) && d_fits && (to->beta == 0 || c_fits);
}

// Stores one sum, unless it lies outside the matrix or belongs to the tile before a shifted one.
INLINE void store_element(Real sum, const Target *to, Tile tile, int down, int across) {
    const int row = tile.row + down, column = tile.column + across;
    const bool own = EDGE != 2 || (row >= tile.own_row && column >= tile.own_column);
    if (EDGE != 0 && !(own && row < to->m && column < to->n)) return;
    // With beta 0, C may hold NaN.
    if (to->beta != 0) sum += to->beta * LOAD_RESULT(1, to->c + row * to->c_down + column * to->c_across);
    STORE_RESULT(1, sum, to->d + row * to->d_down + column * to->d_across);
}

#if LOCAL_SPLIT > 1
// Leaves the total of all teams with the first.
INLINE void add_up_teams(Sums *sums, __local Real *memory) {
    __local Simd *own = (__local Simd *)memory + get_local_id(0) % (WG_M * WG_N);
    UNROLL_BY(1) for (int team = 1; team < LOCAL_SPLIT; team++) {
        if (own_team() == team)
            EACH_SUM(HOT_LOOP) own[(j * (TILE_M / SIMD) + i) * WG_M * WG_N] = sums->at[j][i];
        barrier(CLK_LOCAL_MEM_FENCE);
        if (own_team() == 0)
            EACH_SUM(HOT_LOOP) sums->at[j][i] += own[(j * (TILE_M / SIMD) + i) * WG_M * WG_N];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
}
#endif

// A vector of sums from row i of column j on, times alpha.
INLINE Column scaled(const Sums *sums, int i, int j, Real alpha) {
    union { Column all; Simd at[VECTOR / SIMD]; } column;
    UNROLLED for (int lane = 0; lane < VECTOR / SIMD; lane++)
        column.at[lane] = alpha * sums->at[j][i / SIMD + lane];
    return column.all;
}

#define EACH_VECTOR(loop) \
    loop for (int j = 0; j < TILE_N; j++) loop for (int i = 0; i < TILE_M; i += VECTOR)

INLINE void store_sums(const Sums *sums, const Target *to, Tile tile) {
    const int2 corner = own_corner();
    if (own_team() != 0) return;
    if (UNROLL && stores_vectors(to, tile, VECTOR)) {
        const long row = tile.row + corner.x, column = tile.column + corner.y;
        const __global Result *c = to->c + row + column * to->c_across;
        __global Result *d = to->d + row + column * to->d_across;
#if STORES_RUNS
        if (to->beta == 0 && stores_vectors(to, tile, 8)) store_runs(sums, to->alpha, d, to->d_across);
        else
#endif
        if (to->beta == 0) EACH_VECTOR(HOT_LOOP) {
            const Column value = scaled(sums, i, j, to->alpha);
            STORE_RESULT(VECTOR, value, d + COLUMN_OF(j) * to->d_across + ROW_OF(i));
        } else EACH_VECTOR(HOT_LOOP) {
            const Column addend = LOAD_RESULT(VECTOR, c + COLUMN_OF(j) * to->c_across + ROW_OF(i));
            const Column value = scaled(sums, i, j, to->alpha) + to->beta * addend;
            STORE_RESULT(VECTOR, value, d + COLUMN_OF(j) * to->d_across + ROW_OF(i));
        }
        return;
    }
    // A copy that a short loop can index: the sums themselves must stay in registers.
    LANES_OF(REAL, VECTOR) copy[TILE_N][TILE_M / VECTOR];
    EACH_VECTOR(HOT_LOOP) copy[j][i / VECTOR].all = scaled(sums, i, j, to->alpha);
    EACH_VECTOR(UNROLL_BY(1)) HOT_LOOP for (int lane = 0; lane < VECTOR; lane++)
        store_element(copy[j][i / VECTOR].at[lane], to, tile, corner.x + ROW_OF(i) + lane,
                      corner.y + COLUMN_OF(j));
}
