// Turns a warp's sums into results, and stores them in D. They pass through shared memory a box at
// a time, so that global memory is written in whole lines. No warp waits for another.
#pragma once
#include "gemm_layout.h"

// A strip's last box may be only partly filled.
constexpr int LINE_ROWS = LINE_BYTES / sizeof(Output);
constexpr int BOX_ROWS = TILE_M < LINE_ROWS && LINE_ROWS % TILE_M == 0 ? TILE_M : LINE_ROWS;
constexpr int STRIP_BOXES = (TILE_M + BOX_ROWS - 1) / BOX_ROWS, TILE_BOXES = STRIPS * STRIP_BOXES;
constexpr int HELD = HELD_BOXES < TILE_BOXES ? HELD_BOXES : TILE_BOXES;
constexpr bool BULK_STORE = HOPPER && ALIGNED_D && !TRANSPOSE_D && TILE_M >= LINE_ROWS;
static_assert(!TRANSPOSE_D || (HOPPER && OUTPUT_IS_16_BITS), "TRANSPOSE_D needs stmatrix");

// One lane's results for a box: a pair for every 8 rows, in each half of the strip.
struct BoxPairs {
    Pair at[BOX_ROWS / 8][2];
};

struct Target {
    int m, n;
    Sum alpha, beta;
    Matrix<const Output> c;
    Matrix<Output> d;
    const TensorMap &map;
};

// How many groups of 8 rows the box has that starts with strip[first].
__device__ constexpr int groups_in_box(int first) {
    return TILE_M / 8 - first < BOX_ROWS / 8 ? TILE_M / 8 - first : BOX_ROWS / 8;
}

// Applies alpha and beta to the box of a strip that starts with strip[first], at (row, column) of
// D. As in BLAS, C is not read when beta is 0.
INLINE void scale_box(Strip &strip, int first, const Target &target, int product, int row,
                      int column) {
    if (target.alpha != 1) UNROLLED for (int i = 0; i < groups_in_box(first); i++)
        UNROLLED for (Sum &sum : strip[first + i]) sum *= target.alpha;
    if (!ADD_C || target.beta == 0) return;
    row += lane() % 4 * 2;
    column += lane() / 4;
    UNROLLED for (int half = 0; half < 2; half++) {
        const Output *c = TRANSPOSE_D ? target.c.at(product, row, column + 8 * half)
                                      : target.c.at(product, column + 8 * half, row);
        const i64 row_distance = TRANSPOSE_D ? target.c.leading : 1;
        const int rows_left = column + 8 * half < target.n ? target.m - row : 0;
        UNROLLED for (int i = 0; i < 2 * groups_in_box(first); i++) {
            const int below = i / 2 * 8 + i % 2;
            const Output value = below < rows_left ? c[below * row_distance] : 0;
            strip[first + i / 2][2 * half + i % 2] += target.beta * to_sum(value);
        }
    }
}

// Rounds the sums from strip[first] on to the type of D.
INLINE BoxPairs round_box(const Strip &strip, int first) {
    BoxPairs pairs = {};
    UNROLLED for (int i = 0; i < groups_in_box(first); i++) UNROLLED for (int h = 0; h < 2; h++)
        pairs.at[i][h] = to_pair(strip[first + i][2 * h], strip[first + i][2 * h + 1]);
    return pairs;
}

#if TRANSPOSE_D
// The box holds two chunks for each row. Their order keeps both writes and reads free of conflicts.
INLINE u32 chunk_in_box(u32 row, u32 half) {
    return (2 * row + (half ^ row / 4 % 2)) * CHUNK_BYTES;
}

INLINE void fill_box(u32 box, const BoxPairs &pairs) {
    UNROLLED for (int i = 0; i < BOX_ROWS / 8; i += 2) {
        const int next = (i + 1) % (BOX_ROWS / 8);
        const u32 chunk = box + chunk_in_box(8 * i + lane() % 16, lane() / 16);
        store_matrices<true>(shared_address(chunk), pairs.at[i][0], pairs.at[next][0],
                             pairs.at[i][1], pairs.at[next][1]);
    }
}

// Copies the first `rows` rows of a filled box to (row, column) of D.
INLINE void send_box(u32 box, const Target &target, int product, int row, int column, int rows) {
    __syncwarp();
    const int half = lane() % 2, columns = target.n - column - 8 * half;
    Output *corner = target.d.at(product, row, column + 8 * half);
    if (ALIGNED_D && columns >= 8) {
        UNROLLED for (int pass = 0; pass < (BOX_ROWS + 15) / 16; pass++) {
            const int line = 16 * pass + lane() / 2;
            const uint4 chunk = shared_value<uint4>(box + chunk_in_box(line, half));
            if (line < rows) *(uint4 *)(corner + line * target.d.leading) = chunk;
        }
        return;
    }
    NOT_UNROLLED for (int line = lane() / 2; line < rows; line += 16) {
        const Output *chunk = &shared_value<Output>(box + chunk_in_box(line, half));
        NOT_UNROLLED for (int i = 0; i < min(columns, 8); i++)
            corner[line * target.d.leading + i] = chunk[i];
    }
}

#else
INLINE void fill_box(u32 box, const BoxPairs &pairs) {
#if HOPPER && OUTPUT_IS_16_BITS && TILE_M > 8
    UNROLLED for (int i = 0; i < BOX_ROWS / 8; i += 2) {
        const u32 chunk = box + swizzled(lane() % 16, (i + lane() / 16) * CHUNK_BYTES);
        store_matrices<false>(shared_address(chunk), pairs.at[i][0], pairs.at[i][1],
                              pairs.at[i + 1][0], pairs.at[i + 1][1]);
    }
#else
    UNROLLED for (int i = 0; i < BOX_ROWS / 8; i++) UNROLLED for (int half = 0; half < 2; half++) {
        const u32 byte = (8 * i + lane() % 4 * 2) * sizeof(Output);
        shared_value<Pair>(box + swizzled(8 * half + lane() / 4, byte)) = pairs.at[i][half];
    }
#endif
}

// Copies a box to D with the warp's own threads, each of which takes one Unit at a time.
template <typename Unit>
INLINE void copy_box(u32 box, const Target &target, int product, int row, int column, int rows) {
    constexpr u32 UNIT_ROWS = sizeof(Unit) / sizeof(Output), UNITS = BOX_ROWS / UNIT_ROWS;
    constexpr u32 LINE_LANES = UNITS < 32 ? UNITS : 32;
    const int lines = min(target.n - column, STRIP_COLUMNS);
    Output *corner = target.d.at(product, column, row);
    // This code is repeated for each box, and long code is slow to fetch when the cache is cold.
    constexpr int TOGETHER = BULK_STORE ? 1 : 4;
    _Pragma("unroll TOGETHER")
    for (int line = lane() / LINE_LANES; line < lines; line += 32 / LINE_LANES)
        UNROLLED for (u32 pass = 0; pass < UNITS / LINE_LANES; pass++) {
            const int below = (pass * LINE_LANES + lane() % LINE_LANES) * UNIT_ROWS;
            const Unit unit = shared_value<Unit>(box + swizzled(line, below * sizeof(Output)));
            if (below < rows) *(Unit *)(corner + line * target.d.leading + below) = unit;
        }
}

// Sends the first `rows` rows of a filled box on their way to (row, column) of D. A bulk copy stops
// short only at D's last row, and even then writes a whole chunk.
INLINE void send_box(u32 box, const Target &target, int product, int row, int column, int rows) {
    const bool whole_chunks = rows % (LINE_ROWS / 8) == 0;
#if HOPPER
    if (BULK_STORE && whole_chunks && rows == min(target.m - row, BOX_ROWS)) {
        publish_shared();
        __syncwarp();
        if (is_elected()) store_box(shared_address(box), target.map, row, column, product);
        end_store_group();
        return;
    }
    // Results counts on one group for each box.
    if (BULK_STORE) end_store_group();
#endif
    __syncwarp();
    if (ALIGNED_D && whole_chunks) copy_box<uint4>(box, target, product, row, column, rows);
    else copy_box<Output>(box, target, product, row, column, rows);
}
#endif

// One warp's way out for its tiles. All blocks end their tiles at about the same time, and would
// then wait for the cache to take their results while the tensor cores stand idle. So the last
// HELD boxes of a tile stay in registers, and leave one for each slab of the next tile.
class Results {
  public:
    INLINE Results(const Target &target, u32 warp)
        : target(target), buffers(BOXES_START + warp * STORE_BOXES * BOX_BYTES) {}

    // Takes the sums of the tile whose corner is at (row, column) of D. No box may still be held.
    INLINE void take(Sums &sums, int tile_product, int tile_row, int tile_column) {
        product = tile_product, row = tile_row, column = tile_column;
        UNROLLED for (int box = 0; box < TILE_BOXES; box++) {
            Strip &strip = sums[box / STRIP_BOXES];
            const int first = box % STRIP_BOXES * BOX_ROWS / 8;
            scale_box(strip, first, target, product, box_row(box), box_column(box));
            const BoxPairs pairs = round_box(strip, first);
            if (box >= FIRST_HELD) held[box - FIRST_HELD] = pairs;
            else store(box, pairs);
        }
        next_held = FIRST_HELD;
    }

    // Stores one held box, if there is one.
    INLINE void store_held_box() {
        if (HELD == 0 || next_held == TILE_BOXES) return;
        store(next_held, held[0]);
        // An array stays in registers only while all of its indices are constants.
        UNROLLED for (int i = 1; i < HELD; i++) held[i - 1] = held[i];
        next_held++;
    }

    INLINE void store_held_boxes() {
        NOT_UNROLLED while (HELD > 0 && next_held < TILE_BOXES) store_held_box();
    }

    // The block's shared memory must outlast the bulk copies that read it.
    INLINE void drain() {
        store_held_boxes();
#if HOPPER
        if (BULK_STORE) await_store_groups<0>();
#endif
    }

  private:
    static constexpr int FIRST_HELD = TILE_BOXES - HELD;
    const Target target;
    // The warp uses its STORE_BOXES buffers in shared memory in turn.
    u32 buffers, next_buffer = 0;
    int product, row, column;
    BoxPairs held[HELD > 0 ? HELD : 1];
    int next_held = TILE_BOXES;

    INLINE int box_row(u32 box) const { return row + box % STRIP_BOXES * BOX_ROWS; }
    INLINE int box_column(u32 box) const { return column + box / STRIP_BOXES * STRIP_DISTANCE; }

    // Writes the box into the next buffer, once that has been read, and sends it.
    INLINE void store(int box, const BoxPairs &pairs) {
        if (box_row(box) >= target.m || box_column(box) >= target.n) return;
#if HOPPER
        if (BULK_STORE) await_store_groups<STORE_BOXES - 1>();
#endif
        __syncwarp();
        const u32 buffer = buffers + next_buffer * BOX_BYTES;
        next_buffer = (next_buffer + 1) % STORE_BOXES;
        fill_box(buffer, pairs);
        const int in_tile =
            TILE_M % BOX_ROWS ? min(row + TILE_M - box_row(box), BOX_ROWS) : BOX_ROWS;
        const int rows = min(target.m - box_row(box), in_tile);
        send_box(buffer, target, product, box_row(box), box_column(box), rows);
    }
};
