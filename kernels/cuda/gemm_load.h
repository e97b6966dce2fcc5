// GEMM's producer: it copies slabs from global memory into the ring, with zeros beyond the edges.
#pragma once
#include "gemm_ring.h"
#include "gemm_schedule.h"
#include "unaligned.h"

// A or B. Its width is its extent along M or N.
struct Source {
    Matrix<const Input> matrix;
    const TensorMap &map;
    int width, k;

    template <typename Slab> INLINE int lines() const { return Slab::ALONG_K ? width : k; }
    template <typename Slab> INLINE int length() const { return Slab::ALONG_K ? k : width; }
};

// Where a slab starts in its matrix.
struct Corner {
    int product, line, within;
};

template <typename Slab> INLINE Corner slab_corner(int product, int across, int slab) {
    if (Slab::ALONG_K) return {product, across, slab * DEPTH};
    return {product, slab * DEPTH, across};
}

// Tells whether this thread of the producer has work. One thread can drive the bulk copy engine.
INLINE bool is_copier(u32 warp) {
#if HOPPER
    if (!THREADS_COPY) return warp == WARPS && is_elected();
#endif
    return true;
}

#if HOPPER
// Starts the bulk copies of a slab that SHARERS blocks need, whose bits are set in `ranks`. This
// block is number `sharer` of them. Each fetches a part of every panel for all of them. If the
// parts would not be multiples of 8 lines, the blocks take turns at fetching whole slabs.
template <typename Slab, int SHARERS>
INLINE void copy_in_bulk(u32 to, const Source &source, Corner corner, u32 barrier, u32 sharer,
                         u16 ranks) {
    constexpr int PARTS = Slab::LINES % (8 * SHARERS) ? 1 : SHARERS;
    constexpr int BOX_LINES = Slab::LINES / PARTS;
    static_assert(BOX_LINES <= 256, "a bulk copy takes at most 256 lines");
    const u32 slab = (u32)(Slab::ALONG_K ? corner.within : corner.line) / DEPTH;
    if (PARTS < SHARERS && slab % SHARERS != sharer) return;
    const u32 first_line = sharer % PARTS * BOX_LINES;
    const int y = corner.line + first_line, z = source.matrix.stride ? corner.product : 0;
    UNROLLED for (int panel = 0; panel < Slab::PANELS; panel++) {
        const u32 box = shared_address(to + (panel * Slab::LINES + first_line) * LINE_BYTES);
        const int x = corner.within + panel * DEPTH;
        if (SHARERS > 1) multicast_box(box, source.map, x, y, z, barrier, ranks);
        else load_box(box, source.map, x, y, z, barrier);
    }
}
#endif

// cp.async moves 4 bytes at the least, so smaller elements pass through registers if unaligned.
constexpr bool ASYNC_ELEMENTS = sizeof(Input) >= 4;

// Copies a slab with all of the producer's threads, each of which takes one piece of a line in each
// pass. Several passes start together, to overlap their latencies. Only a slab that is CUT by an
// edge of the matrix needs the bounds of each piece.
template <typename Slab, bool ALIGNED, bool CUT>
INLINE void copy_pieces(u32 to, const Source &source, Corner corner) {
    constexpr bool ASYNC = ALIGNED || ASYNC_ELEMENTS;
    constexpr int PIECE_BYTES = !ALIGNED && ASYNC_ELEMENTS ? sizeof(Input) : CHUNK_BYTES;
    constexpr int PIECE = PIECE_BYTES / sizeof(Input), LINE_THREADS = LINE_BYTES / PIECE_BYTES;
    constexpr int PASS_LINES = PRODUCER_THREADS / LINE_THREADS;
    constexpr int PASSES = (Slab::WIDTH + PASS_LINES - 1) / PASS_LINES;
    constexpr int TOGETHER = PASSES % 8 == 0 ? 8 : PASSES % 4 == 0 ? 4 : PASSES % 2 == 0 ? 2 : 1;
    const u32 thread = threadIdx.x % PRODUCER_THREADS, own_line = thread / LINE_THREADS;
    const u32 own_byte = thread % LINE_THREADS * PIECE_BYTES;
    if (Slab::WIDTH < PASS_LINES && own_line >= Slab::WIDTH) return;
    static_assert(Slab::WIDTH < PASS_LINES || Slab::WIDTH % PASS_LINES == 0,
                  "the macro tile's sides must be 8 or multiples of 16");

    const int first_line = corner.line + own_line;
    const int first_within = corner.within + own_byte / sizeof(Input);
    const int lines_left = source.lines<Slab>() - first_line;
    const int length_left = source.length<Slab>() - first_within;
    const Input *first = source.matrix.at(corner.product, first_line, first_within);

    NOT_UNROLLED for (u32 done = 0; done < PASSES; done += TOGETHER) {
        const u32 start = to + done * PASS_LINES * LINE_BYTES;
        const auto place = [&](u32 i) {
            return start + swizzled(own_line + i * PASS_LINES, own_byte);
        };
        UnalignedRead<4> reads[TOGETHER];
        UNROLLED for (u32 i = 0; i < TOGETHER; i++) {
            const u32 slab_line = (done + i) * PASS_LINES;
            const int line = Slab::ALONG_K ? slab_line : slab_line % DEPTH;
            const int within = Slab::ALONG_K ? 0 : slab_line / DEPTH * DEPTH;
            const int count = line < lines_left ? min(max(length_left - within, 0), PIECE) : 0;
            const int bytes = CUT ? count * sizeof(Input) : PIECE_BYTES;
            const Input *from = first + line * source.matrix.leading + within;
            if (ASYNC) copy_async<PIECE_BYTES>(shared_address(place(i)), from, bytes);
            else reads[i].start(from, bytes);
        }
        if (!ASYNC) UNROLLED for (u32 i = 0; i < TOGETHER; i++)
            shared_value<uint4>(place(i)) = reads[i].chunk();
    }
}

template <typename Slab, bool ALIGNED>
INLINE void copy_by_threads(u32 to, const Source &source, Corner corner) {
    const bool cut = source.lines<Slab>() - corner.line < Slab::LINES ||
                     source.length<Slab>() - corner.within < Slab::PANELS * DEPTH;
    if (cut) copy_pieces<Slab, ALIGNED, true>(to, source, corner);
    else copy_pieces<Slab, ALIGNED, false>(to, source, corner);
}

// Fills one stage, and arrives at its barrier.
INLINE void fill_stage(const Ring &ring, const Source &a, const Source &b, Corner in_a,
                       Corner in_b) {
#if HOPPER
    const bool leads = !THREADS_COPY || threadIdx.x == 32 * WARPS;
    if (leads) {
        // The blocks with the same rank along M need the same A, and those along N the same B.
        constexpr u32 FIRST_ALONG_M = (1 << CLUSTER_M) - 1;
        constexpr u32 FIRST_ALONG_N = ((1 << TEAM) - 1) / FIRST_ALONG_M;
        const u32 team = rank_k() * TEAM;
        if constexpr (ALIGNED_A)
            copy_in_bulk<SlabA, CLUSTER_N>(ring.slab_a(), a, in_a, ring.filled(), rank_n(),
                                           FIRST_ALONG_N << (team + rank_m()));
        if constexpr (ALIGNED_B)
            copy_in_bulk<SlabB, CLUSTER_M>(ring.slab_b(), b, in_b, ring.filled(), rank_m(),
                                           FIRST_ALONG_M << (team + rank_n() * CLUSTER_M));
    }
    if constexpr (!ALIGNED_A) copy_by_threads<SlabA, false>(ring.slab_a(), a, in_a);
    if constexpr (!ALIGNED_B) copy_by_threads<SlabB, false>(ring.slab_b(), b, in_b);
    if (THREADS_COPY && WGMMA) publish_shared();
    if (THREADS_COPY && ASYNC_ELEMENTS) hold_for_async_copies(ring.filled());
    if (leads) arrive_expecting(ring.filled(), ALIGNED_A * SlabA::BYTES + ALIGNED_B * SlabB::BYTES);
    else arrive(ring.filled());
#else
    copy_by_threads<SlabA, ALIGNED_A>(ring.slab_a(), a, in_a);
    copy_by_threads<SlabB, ALIGNED_B>(ring.slab_b(), b, in_b);
    hold_for_async_copies(ring.filled());
    arrive(ring.filled());
#endif
}

// Sends all of a job's slabs through the ring. It returns before the last ones are multiplied, so
// the next job's slabs arrive while the consumers store this one's results.
INLINE void load_slabs(Ring &ring, const Source &a, const Source &b, const Tile &tile) {
    NOT_UNROLLED for (int slab = tile.first_slab; slab < tile.first_slab + tile.slabs; slab++) {
        ring.await_emptied();
        fill_stage(ring, a, b, slab_corner<SlabA>(tile.product, tile.row, slab),
                   slab_corner<SlabB>(tile.product, tile.column, slab));
        ring.advance();
    }
}
