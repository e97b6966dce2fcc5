// D = A B for square row-major matrices whose size every tile divides. It has one launch and no
// header, so that any tuner can take it.

#define ROWS (WG_Y * TILE_Y)
#define COLUMNS (WG_X * TILE_X)

__kernel void tiled_gemm(int n, __global const float *a, __global const float *b, __global float *d) {
    __local float slab_a[DEPTH][ROWS + PAD], slab_b[DEPTH][COLUMNS];
    int x = get_local_id(0), y = get_local_id(1);
    int top = get_group_id(1) * ROWS, left = get_group_id(0) * COLUMNS;
    float sums[TILE_Y][TILE_X] = {{0}};
    for (int start = 0; start < n; start += DEPTH) {
        for (int i = y * WG_X + x; i < DEPTH * ROWS; i += WG_X * WG_Y)
            slab_a[i % DEPTH][i / DEPTH] = a[(top + i / DEPTH) * n + start + i % DEPTH];
        for (int i = y * WG_X + x; i < DEPTH * COLUMNS; i += WG_X * WG_Y)
            slab_b[i / COLUMNS][i % COLUMNS] = b[(start + i / COLUMNS) * n + left + i % COLUMNS];
        barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
        for (int k = 0; k < DEPTH; k++)
#pragma unroll
            for (int row = 0; row < TILE_Y; row++)
#pragma unroll
                for (int column = 0; column < TILE_X; column++)
                    sums[row][column] += slab_a[k][row * WG_Y + y] * slab_b[k][column * WG_X + x];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
#pragma unroll
    for (int row = 0; row < TILE_Y; row++)
#pragma unroll
        for (int column = 0; column < TILE_X; column++)
            d[(top + row * WG_Y + y) * n + left + column * WG_X + x] = sums[row][column];
}
