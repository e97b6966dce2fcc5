// GEMM's number types, and which part of the problem a work-group and a work-item hold.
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

// Narrow is the type of the 16-bit floats. A bfloat16 is the upper half of a float.
#if BFLOAT
#define Narrow ushort
#define AS(type, width, value) JOIN(as_, VECTOR_OF(type, width))(value)
#define CONVERT(type, width, value) JOIN(convert_, VECTOR_OF(type, width))(value)
#define LOAD_NARROW(width, from) \
    AS(float, width, CONVERT(uint, width, *(const __global VECTOR_OF(ushort, width) *)(from)) << 16)
#define ROUNDED(bits) ((bits + 0x7fffu + (bits >> 16 & 1u)) >> 16)
#define STORE_NARROW(width, value, to)                \
    (*(__global VECTOR_OF(ushort, width) *)(to) =     \
         CONVERT(ushort, width, isnan(value) ? (VECTOR_OF(uint, width))0x7fc0 : ROUNDED(AS(uint, width, value))))
#else
#define Narrow half
#define LOAD_NARROW VLOAD_HALF
#define STORE_NARROW VSTORE_HALF
#endif

// Output is the type of C and D.
#if OUTPUT_BITS == 16
#define Output Narrow
#define LOAD_OUTPUT LOAD_NARROW
#define STORE_OUTPUT STORE_NARROW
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
#define Input Narrow
#else
#define Input Real
#endif
#if INPUT_BITS == 16 && TENSOR
#define Operand ushort
#define STAGED ushort
#define LOAD_OPERAND(width, from) (*(const __global VECTOR_OF(ushort, width) *)(from))
#elif INPUT_BITS == 16 && !DIRECT
#define Operand Narrow
#define STAGED REAL
#define LOAD_OPERAND LOAD_NARROW
#else
#define Operand Real
#define STAGED REAL
#define LOAD_OPERAND LOAD_REAL
#endif
typedef STAGED Staged;

#if DIRECT
#define SLAB_SPACE const __global
#else
#define SLAB_SPACE __local
#endif

// Whether neighbours in an operand run along K: as given, and as the main kernel reads it.
#define GIVEN_BY_K_A TRANSPOSE_A
#define GIVEN_BY_K_B (!TRANSPOSE_B)
#define BY_K_A (GIVEN_BY_K_A && !PACK_A)
#define BY_K_B (GIVEN_BY_K_B && !PACK_B)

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

// A cursor in A or B.
typedef struct {
    const __global Operand *at; // in the next slab
    long down, across;
    int rows, depth; // how much of the matrix lies beyond that slab's corner
    bool aligned;    // whether each chunk is one aligned vector
} Source;

// A work-item's sums, column by column. CPU compilers need them as vectors, while GPU compilers
// take several times longer over vectors, only to split them.
#if UNROLL && !DIRECT
#define SIMD 1
#else
#define SIMD VECTOR
#endif
typedef VECTOR_OF(REAL, SIMD) Simd;
typedef VECTOR_OF(REAL, VECTOR) Column;
typedef struct { Simd at[TILE_N][TILE_M / SIMD]; } Sums;

// Hides an index's bits behind a zero that the compiler cannot know. It would otherwise turn the
// constants added to it into `or`, and keep an address in a register for each of them.
INLINE int opaque(int index) {
    return UNROLL && !DIRECT ? index + (int)get_group_id(1) : index;
}

INLINE int own_team(void) {
    return LOCAL_SPLIT > 1 ? (uint)get_local_id(0) / (WG_M * WG_N) : 0;
}

#define EACH_SUM(loop) \
    loop for (int j = 0; j < TILE_N; j++) loop for (int i = 0; i < TILE_M / SIMD; i++)

INLINE void clear_sums(Sums *sums) {
    EACH_SUM(HOT_LOOP) sums->at[j][i] = 0;
}
