// The ring of stages through which GEMM's producer hands slabs to the consumers.
#pragma once
#include "gemm_layout.h"

// One thread's position in the ring. Each stage has two barriers. `filled` ends a phase when the
// stage's slabs have arrived. `emptied` ends one when every consumer warp of the team has read
// its own copy of the stage, since the producer writes into the other blocks too.
struct Ring {
    u32 stage = 0, parity = 0;

    INLINE u32 slab_a() const { return stage * STAGE_BYTES; }
    INLINE u32 slab_b() const { return slab_a() + SlabA::BYTES; }
    INLINE u32 filled() const { return shared_address(BARRIERS_START + 16 * stage); }
    INLINE u32 emptied() const { return filled() + 8; }

    // Every thread of the block calls this first.
    INLINE void set_up() const {
        if (threadIdx.x < STAGES) {
            const Ring position = {threadIdx.x};
            init_barrier(position.filled(), THREADS_COPY ? PRODUCER_THREADS : 1);
            init_barrier(position.emptied(), WARPS * TEAM);
        }
        if (CLUSTER_K > 1 && threadIdx.x < WARPS) init_barrier(inbox_barrier(threadIdx.x), 1);
#if HOPPER
        if (threadIdx.x < 32) publish_barriers();
#endif
        __syncthreads();
#if TEAM > 1
        sync_cluster();
#endif
    }

    // The producer calls this last. A block must not end while others may arrive at its barriers,
    // nor a thread while its copies are under way.
    INLINE void drain() {
        if constexpr (TEAM > 1 || THREADS_COPY)
            NOT_UNROLLED for (int i = 0; i < STAGES; i++, advance()) await_emptied();
    }

    INLINE void advance() {
        if (++stage == STAGES) stage = 0, parity ^= 1;
    }

    // On its first way round the ring, the producer does not wait.
    INLINE void await_emptied() const { await(emptied(), parity ^ 1); }
    INLINE void await_filled() const { await(filled(), parity); }

    // A consumer warp calls this when all of its lanes have finished reading the stage.
    INLINE void release() const {
#if HOPPER && !WGMMA
        // The bulk copy engine could otherwise overwrite the stage while a read is still under way.
        publish_shared();
        __syncwarp();
#endif
#if TEAM > 1
        if (lane() < TEAM) arrive_in_block(emptied(), rank_k() * TEAM + lane());
#else
        if (lane() == 0) arrive(emptied());
#endif
    }

    static INLINE void await(u32 barrier, u32 parity) {
        const i64 deadline = WATCHDOG ? clock64() + (1ll << 33) : 0;
        while (!has_ended(barrier, parity))
            if (WATCHDOG && clock64() > deadline) __trap();
    }
};
static_assert(STAGES <= 32, "one warp sets up the barriers");
