// GEMM's number types, which tile a work-group computes, and how results are stored.
#include "vector.h"

#define MACRO_M (WG_M * TILE_M)
#define MACRO_N (WG_N * TILE_N)
#define ITEMS (WG_M * WG_N * LOCAL_SPLIT)

#if UNROLL
#define HOT_LOOP UNROLLED
#else
#define HOT_LOOP UNROLL_BY(1)
#endif

// Real is the type of the sums.
#if INPUT_BITS == 64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define REAL double
#else
#define REAL float
#endif
typedef REAL Real;

// Loads and stores of `width` elements as Real, at an address aligned to all of them.
#define LOAD_REAL(width, from) (*(const __global VECTOR_OF(REAL, width) *)(from))
#define STORE_REAL(width, value, to) (*(__global VECTOR_OF(REAL, width) *)(to) = (value))

// Output is the type of C and D.
#if OUTPUT_BITS == 16
#define Output half
#define LOAD_OUTPUT VLOAD_HALF
#define STORE_OUTPUT VSTORE_HALF
#else
#define Output Real
#define LOAD_OUTPUT LOAD_REAL
#define STORE_OUTPUT STORE_REAL
#endif

// Result is what the main kernel writes.
#if GLOBAL_SPLIT > 1
#define Result Real
#define LOAD_RESULT LOAD_REAL
#define STORE_RESULT STORE_REAL
#else
#define Result Output
#define LOAD_RESULT LOAD_OUTPUT
#define STORE_RESULT STORE_OUTPUT
#endif

// Input is the type of A and B, Operand what the main kernel reads, Staged what a slab holds.
#if INPUT_BITS == 16
#define Input half
#else
#define Input Real
#endif
#if INPUT_BITS == 16 && !DIRECT
#define Operand half
#define LOAD_OPERAND VLOAD_HALF
#else
#define Operand Real
#define LOAD_OPERAND LOAD_REAL
#endif
#define STAGED REAL
typedef STAGED Staged;

// A matrix as kernel arguments. For A and B, `down` is the stride along M or N, and `across` along K.
#define MATRIX(type, name) \
    __global type *name, long name##_offset, long name##_down, long name##_across, long name##_batch
#define VIEW(name, index) name + name##_offset + (index) * name##_batch, name##_down, name##_across
#define ELEMENT(name, index, row, column) \
    (name + name##_offset + (index) * name##_batch + (row) * name##_down + (column) * name##_across)

// A work-group's part of the problem.
typedef struct {
    int product, matrix;   // which of the batch it reads, and which matrix of `d` it writes
    int row, column;       // the tile's corner
    int own_row, own_column; // where its own elements start: past the corner if it was shifted
    int start, depth;      // its share of K
} Tile;

// Where a tile that would overhang starts instead. Packed panels are padded, and stay in place.
INLINE int shifted(int start, int side, int extent, bool packed) {
    return EDGE == 2 && !packed && extent >= side ? min(start, extent - side) : start;
}

INLINE Tile locate_tile(int m, int n, int k) {
    const uint tiles_m = CEIL_DIV(m, MACRO_M), tiles_n = CEIL_DIV(n, MACRO_N);
    const uint group = get_group_id(0), index = group % (tiles_m * tiles_n);
    const uint length = MAPPING < 0 ? tiles_n : tiles_m, breadth = MAPPING < 0 ? tiles_m : tiles_n;
    const uint band = min((uint)(MAPPING < 0 ? -MAPPING : MAPPING ? MAPPING : 1), breadth);
    const uint first = index / (band * length) * band, within = index - first * length;
    const uint width = min(band, breadth - first);
    const uint along = within / width, across = first + within % width;

    Tile tile;
    tile.matrix = group / (tiles_m * tiles_n);
    tile.product = tile.matrix / GLOBAL_SPLIT;
    tile.own_row = (MAPPING < 0 ? across : along) * MACRO_M;
    tile.own_column = (MAPPING < 0 ? along : across) * MACRO_N;
    tile.row = shifted(tile.own_row, MACRO_M, m, PACK_A);
    tile.column = shifted(tile.own_column, MACRO_N, n, PACK_B);
    const long share = CEIL_DIV(CEIL_DIV(k, DEPTH), GLOBAL_SPLIT) * DEPTH;
    tile.start = min(tile.matrix % GLOBAL_SPLIT * share, (long)k);
    tile.depth = min(share, (long)(k - tile.start));
    return tile;
}

// A work-group's cursor in A or B.
typedef struct {
    const __global Operand *at; // the corner of the next slab
    long down, across;
    int rows, depth; // how much of the matrix lies beyond that corner
} Source;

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

// Stores `width` adjacent sums, counted from the tile's corner. With beta 0, C may hold NaN.
#define STORE_SCALED(width, sums, to, tile, down, across)                                  \
    do {                                                                                   \
        const long row_ = (tile).row + (down), column_ = (tile).column + (across);         \
        const long c_row = width > 1 ? row_ : row_ * (to)->c_down;                         \
        const long d_row = width > 1 ? row_ : row_ * (to)->d_down;                         \
        VECTOR_OF(REAL, width) value = (to)->alpha * (sums);                               \
        if ((to)->beta != 0)                                                               \
            value += (to)->beta * LOAD_RESULT(width, (to)->c + c_row + column_ * (to)->c_across); \
        STORE_RESULT(width, value, (to)->d + d_row + column_ * (to)->d_across);            \
    } while (0)

// Stores one sum, unless it lies outside the matrix or belongs to the tile before a shifted one.
INLINE void store_element(Real sum, const Target *to, Tile tile, int down, int across) {
    const int row = tile.row + down, column = tile.column + across;
    const bool own = EDGE != 2 || (row >= tile.own_row && column >= tile.own_column);
    if (EDGE == 0 || (own && row < to->m && column < to->n))
        STORE_SCALED(1, sum, to, tile, down, across);
}
