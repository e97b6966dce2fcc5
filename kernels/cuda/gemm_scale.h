// The scale factors of 8-bit floats, which apply to the finished sums.
#pragma once
#include "gemm_layout.h"

// The factors of A or B. A VECTOR has one for each of `width` rows or columns of each product.
template <int KIND> struct Factors {
    const float *data;
    int width;

    INLINE float at(int product, int index) const {
        if (KIND == VECTOR) return data[(i64)product * width + min(index, width - 1)];
        return KIND == TENSOR ? *data : 1;
    }
};

// The factors of one warp's tile. They are loaded before the tile is multiplied, which hides their
// latency. To save registers, each lane holds only every 32nd row's.
class TileScales {
  public:
    INLINE TileScales(Factors<SCALING_A> a, Factors<SCALING_B> b, int product, int row, int column) {
        UNROLLED for (int i = 0; i < HELD_ROWS; i++) rows[i] = a.at(product, row + 32 * i + lane());
        UNROLLED for (int s = 0; s < STRIPS; s++) UNROLLED for (int h = 0; h < 2; h++)
            columns[s][h] = b.at(product, column + s * STRIP_DISTANCE + 8 * h + lane() / 4);
    }

    INLINE void apply(Sums &sums) const {
#if SCALING_A != NONE || SCALING_B != NONE
        UNROLLED for (int i = 0; i < TILE_M / 8; i++) UNROLLED for (int e = 0; e < 2; e++) {
            const u32 holder = i % 4 * 8 + lane() % 4 * 2 + e;
            const float of_row =
                SCALING_A == VECTOR ? __shfl_sync(ALL_LANES, rows[i / 4], holder) : rows[0];
            UNROLLED for (int s = 0; s < STRIPS; s++) UNROLLED for (int h = 0; h < 2; h++)
                sums[s][i][2 * h + e] *= of_row * columns[s][h];
        }
#endif
    }

  private:
    static constexpr int HELD_ROWS = SCALING_A == VECTOR ? (TILE_M + 31) / 32 : 1;
    float rows[HELD_ROWS], columns[STRIPS][2];
};
