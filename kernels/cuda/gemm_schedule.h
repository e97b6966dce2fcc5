// Which tiles, and which of their slabs, each block of GEMM computes.
#pragma once
#include "gemm_layout.h"

// One block's job: a macro tile of one product of the batch, and a run of slabs along K.
struct Tile {
    int product, row, column;
    int first_slab, slabs;
    // The tile's slabs are divided into `shares` jobs, and this job is number `share` of them.
    u32 share, shares;

    // Narrows the run of slabs to one of `parts` nearly equal parts.
    INLINE void keep_part(u32 part, u32 parts) {
        const u32 each = slabs / parts, longer = slabs % parts;
        first_slab += part * each + min(part, longer);
        slabs = each + (part < longer);
    }
};

INLINE u32 ceil_div(u32 count, u32 unit) { return (count + unit - 1) / unit; }

// The clusters take jobs in rounds, one job each. A cluster's tile is the macro tiles of its blocks
// side by side. If the last round would leave half of the clusters or more idle, its tiles are
// split along K. With few tiles, that round is the only one.
struct Schedule {
    u32 clusters, tiles_m, tiles_n, slabs;
    u32 whole_tiles, shares, jobs;

    INLINE Schedule(int m, int n, int k, int batch) {
        clusters = gridDim.x / CLUSTER;
        tiles_m = ceil_div(m, CLUSTER_M * MACRO_M);
        tiles_n = ceil_div(n, CLUSTER_N * MACRO_N);
        slabs = ceil_div(k, DEPTH);
        const u32 tiles = tiles_m * tiles_n * batch, rest = SPLIT > 1 ? tiles % clusters : 0;
        whole_tiles = tiles - rest;
        shares = rest && slabs ? min(min(clusters / rest, slabs), SPLIT) : 1;
        jobs = whole_tiles + rest * shares;
    }

    INLINE u32 first_job() const { return blockIdx.x / CLUSTER; }

    INLINE Tile tile(u32 job) const {
        Tile tile = {0, 0, 0, 0, (int)slabs, 0, 1};
        u32 index = job;
        if (SPLIT > 1 && job >= whole_tiles) {
            index = whole_tiles + (job - whole_tiles) / shares;
            tile.share = (job - whole_tiles) % shares;
            tile.shares = shares;
            tile.keep_part(tile.share, shares);
        }
        tile.keep_part(rank_k(), CLUSTER_K);
        // The tiles of one round lie close together in a band, so they share A and B in the cache.
        const u32 in_product = index % (tiles_m * tiles_n);
        const u32 band_start = in_product / (MAPPING * tiles_m) * MAPPING;
        const u32 in_band = in_product - band_start * tiles_m;
        const u32 band_width = min(tiles_n - band_start, MAPPING);
        tile.product = index / (tiles_m * tiles_n);
        tile.row = (in_band / band_width * CLUSTER_M + rank_m()) * MACRO_M;
        tile.column = ((band_start + in_band % band_width) * CLUSTER_N + rank_n()) * MACRO_N;
        return tile;
    }
};
