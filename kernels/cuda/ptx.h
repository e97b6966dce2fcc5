// Thin wrappers for the PTX instructions that move data and synchronise threads. An address in
// shared memory is a u32.
#pragma once

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

#define INLINE __device__ __forceinline__
#define UNROLLED _Pragma("unroll")
#define NOT_UNROLLED _Pragma("unroll 1")

constexpr u32 ALL_LANES = 0xffffffff;

INLINE u32 lane() { return threadIdx.x % 32; }

// The driver's CUtensorMap, which describes a matrix to the bulk copy engine.
struct alignas(64) TensorMap {
    u64 opaque[16];
};

// A barrier in shared memory. It ends a phase once `count` arrivals and all announced bytes are in.
INLINE void init_barrier(u32 barrier, u32 count) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(barrier), "r"(count) : "memory");
}

INLINE void arrive(u32 barrier) {
    asm volatile("{ .reg .b64 state; mbarrier.arrive.shared.b64 state, [%0]; }" ::"r"(barrier)
                 : "memory");
}

// Tells whether the barrier has ended its latest phase of this parity. A new barrier counts as
// having ended one of parity 1.
INLINE bool has_ended(u32 barrier, u32 parity) {
    u32 ended;
    asm volatile("{ .reg .pred p;"
#if HOPPER
                 "mbarrier.try_wait.parity.shared.b64 p, [%1], %2;"
#else
                 "mbarrier.test_wait.parity.shared.b64 p, [%1], %2;"
#endif
                 "selp.u32 %0, 1, 0, p; }"
                 : "=r"(ended)
                 : "r"(barrier), "r"(parity)
                 : "memory");
    return ended;
}

// Adds 1 to a counter in global memory, or sets it to 0 if it is at `last`, and returns its former
// value. A thread that counts later sees all that this one wrote before.
INLINE u32 count_and_wrap(u32 *counter, u32 last) {
    u32 former;
    asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;"
                 : "=r"(former)
                 : "l"(counter), "r"(last)
                 : "memory");
    return former;
}

// Starts to copy `bytes` to shared memory, and to fill them up to SIZE with zeros. SIZE is 4, 8 or
// 16, and both addresses are multiples of it.
template <int SIZE> INLINE void copy_async(u32 to, const void *from, u32 bytes) {
    if constexpr (SIZE == 16)
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from),
                     "r"(bytes)
                     : "memory");
    else
        asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(to), "l"(from),
                     "n"(SIZE), "r"(bytes)
                     : "memory");
}

// Keeps the barrier's phase open until this thread's calls of copy_async have finished.
INLINE void hold_for_async_copies(u32 barrier) {
    asm volatile("cp.async.mbarrier.arrive.shared.b64 [%0];" ::"r"(barrier) : "memory");
}

// Reads four matrices of 8 rows of 16 bytes. Each lane names one row, and gets a word of each.
template <bool TRANSPOSED> INLINE void load_matrices(u32 (&words)[4], u32 row) {
    if (TRANSPOSED)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                     : "r"(row)
                     : "memory");
    else
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                     : "r"(row)
                     : "memory");
}

// A kernel calls this before it touches global memory. It waits for the stream's earlier kernels,
// in case the launch let this one start early, and allows the next one to start early too. The
// compiler may move a read-only load such as __ldg ahead of this, so there must be none.
INLINE void follow_earlier_kernels() {
    if (HOPPER) asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
}

// These set the registers of each thread in a group of four warps, which must all call them. Only
// Hopper can do so.
template <int COUNT> INLINE void shrink_registers() {
    if (HOPPER) asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(COUNT));
}

template <int COUNT> INLINE void grow_registers() {
    if (HOPPER) asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(COUNT));
}

#if HOPPER
// The reverse of load_matrices.
template <bool TRANSPOSED>
INLINE void store_matrices(u32 row, u32 first, u32 second, u32 third, u32 fourth) {
    if (TRANSPOSED)
        asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};"
                     :
                     : "r"(row), "r"(first), "r"(second), "r"(third), "r"(fourth)
                     : "memory");
    else
        asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
                     :
                     : "r"(row), "r"(first), "r"(second), "r"(third), "r"(fourth)
                     : "memory");
}

// Is true in one lane of the warp, and always in the same one.
INLINE bool is_elected() {
    u32 elected;
    asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }"
                 : "=r"(elected));
    return elected;
}

// Arrives, and announces bytes that bulk copies will deliver in this phase.
INLINE void arrive_expecting(u32 barrier, u32 bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
                 : "memory");
}

// The same place in the shared memory of the cluster's block of that rank.
INLINE u32 in_block(u32 address, u32 rank) {
    u32 remote;
    asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(remote) : "r"(address), "r"(rank));
    return remote;
}

// Arrives at the barrier with the same address in the cluster's block of that rank.
INLINE void arrive_in_block(u32 barrier, u32 rank) {
    asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(in_block(barrier, rank))
                 : "memory");
}

// Starts to write to another block, whose barrier counts the bytes. in_block gives both addresses.
INLINE void send_to_block(u32 to, uint4 value, u32 barrier) {
    asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32"
                 " [%0], {%1, %2, %3, %4}, [%5];" ::"r"(to),
                 "r"(value.x), "r"(value.y), "r"(value.z), "r"(value.w), "r"(barrier)
                 : "memory");
}

// Makes new barriers visible to the other blocks of the cluster, at the next sync_cluster.
INLINE void publish_barriers() {
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

// Waits for all threads of the cluster. It does not order their ordinary writes.
INLINE void sync_cluster() {
    asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
}

// Makes this thread's writes to shared memory visible to wgmma and to the bulk copy engine.
INLINE void publish_shared() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

INLINE void prefetch_map(const TensorMap &map) {
    asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

#define LOAD_BOX "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
#define BOX_OPERANDS " [%0], [%1, {%2, %3, %4}], [%5]"
#define BOX_VALUES "r"(to), "l"(&map), "r"(x), "r"(y), "r"(z), "r"(barrier)

// Starts to copy the map's box at (x, y, z) to shared memory. The barrier counts its bytes.
INLINE void load_box(u32 to, const TensorMap &map, int x, int y, int z, u32 barrier) {
    asm volatile(LOAD_BOX BOX_OPERANDS ";" ::BOX_VALUES : "memory");
}

// Like load_box, into each block of the cluster whose bit is set in `ranks`.
INLINE void multicast_box(u32 to, const TensorMap &map, int x, int y, int z, u32 barrier,
                          u16 ranks) {
    asm volatile(LOAD_BOX ".multicast::cluster" BOX_OPERANDS ", %6;" ::BOX_VALUES, "h"(ranks)
                 : "memory");
}

// Starts to copy a box from shared memory to (x, y, z). It leaves out what lies outside the matrix,
// but only in whole chunks of 16 bytes.
INLINE void store_box(u32 from, const TensorMap &map, int x, int y, int z) {
    asm volatile("cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%1, {%2, %3, %4}], [%0];"
                 :
                 : "r"(from), "l"(&map), "r"(x), "r"(y), "r"(z)
                 : "memory");
}

// Ends a group of this thread's store_box calls, which may be empty.
INLINE void end_store_group() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }

// Waits until all but the latest PENDING of this thread's groups have read their boxes.
template <int PENDING> INLINE void await_store_groups() {
    asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(PENDING) : "memory");
}
#endif
