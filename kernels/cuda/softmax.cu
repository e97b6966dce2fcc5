// Softmax of each row of a row-major matrix: y = exp(x - max) / sum. NVRTC compiles it with no
// other headers.
//
// A team of threads shares a row, and a cluster of blocks can form one team. Each thread keeps its
// first HOLD vectors in registers, so a row that fits is read once; the rest of a wider one is read
// again. -inf gives 0, and so does every element of a row that holds nothing else. Elements of +inf
// share the whole weight. NaN spoils its row.
//
// The launch contract:
// - x and y start on multiples of 16 bytes. Their rows need not.
// - A block has TEAM * ROWS threads, and the grid has one dimension.
// - `softmax` needs CLUSTER blocks for every ROWS rows. The host must allow a cluster above 8.
// - From compute capability 9.0 on, the kernels may start early (programmatic stream serialization).
// - With SPLIT, `softmax_survey` and then `softmax_finish` each need `parts` blocks for every row.
//   A part is 4 * TEAM * HOLD elements, and `summaries` has two floats for each block.

#ifndef TEAM
#define TEAM 64 // threads of a block that share a row, a power of two
#endif
#ifndef ROWS
#define ROWS 1 // rows, and so teams, in a block
#endif
#ifndef HOLD
#define HOLD 4 // vectors of four elements that a thread keeps in registers
#endif
#ifndef CLUSTER
#define CLUSTER 1 // blocks that share a row; more than 1 needs compute capability 9.0
#endif
#ifndef SPLIT
#define SPLIT 0 // 1: any number of blocks share a row, in two launches
#endif

#define INLINE __device__ __forceinline__
#define UNROLLED _Pragma("unroll")

constexpr int THREADS = TEAM * ROWS, LANES = TEAM < 32 ? TEAM : 32, WARPS = TEAM / LANES;
// The threads of a whole team, and how many of a row's six loose elements each may have to take.
constexpr int MEMBERS = TEAM * CLUSTER, LOOSE = (6 + MEMBERS - 1) / MEMBERS;
constexpr float LOWEST = -3.402823466e38f;
static_assert(THREADS % 32 == 0, "a block needs whole warps");
static_assert(CLUSTER == 1 || (ROWS == 1 && TEAM >= 32), "a cluster takes one row, in whole warps");
static_assert(!SPLIT || (ROWS == 1 && CLUSTER == 1), "with SPLIT, a block takes one part of a row");

// Waits for the stream's earlier kernels, and allows the next one to start early. The compiler may
// move a read-only load such as __ldg ahead of this, so there must be none.
INLINE void follow_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

INLINE float minus_infinity() { return __int_as_float(0xff800000); }

// A row as aligned vectors, with up to three loose elements before them and three after them.
// What lies outside the row is read as -inf, and is not written.
struct Row {
    const float *x;
    float *y;
    int width, head, vectors;

    INLINE Row(const float *all_x, float *all_y, long long row, int width)
        : x(all_x + row * width), y(all_y + row * width), width(width) {
        head = min((int)(-row * width & 3), width);
        vectors = (width - head) / 4;
    }

    INLINE float4 load(int vector) const {
        const float none = minus_infinity();
        if (vector >= vectors) return {none, none, none, none};
        return __ldca((const float4 *)(x + head) + vector);
    }

    INLINE void store(int vector, float4 weights, float scale) const {
        weights = {weights.x * scale, weights.y * scale, weights.z * scale, weights.w * scale};
        if (vector < vectors) ((float4 *)(y + head))[vector] = weights;
    }

    INLINE bool has_loose(int loose) const { return loose < width - 4 * vectors; }
    INLINE int place_of(int loose) const { return loose < head ? loose : loose + 4 * vectors; }

    INLINE float load_loose(int loose) const {
        return has_loose(loose) ? __ldca(x + place_of(loose)) : minus_infinity();
    }

    INLINE void store_loose(int loose, float result) const {
        if (has_loose(loose)) y[place_of(loose)] = result;
    }
};

// exp(x - top), but 1 where both are +inf. A `top` is never -inf.
INLINE float weigh(float x, float top) {
    float weight;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(weight) : "f"((x - top) * 1.442695041f));
    return x == top ? 1 : weight;
}

INLINE float4 weigh(float4 v, float top) {
    return {weigh(v.x, top), weigh(v.y, top), weigh(v.z, top), weigh(v.w, top)};
}

INLINE float top_of(float4 v) { return fmaxf(fmaxf(v.x, v.y), fmaxf(v.z, v.w)); }
INLINE float sum_of(float4 v) { return (v.x + v.y) + (v.z + v.w); }

// The maximum of some elements, and the sum of their weights against it.
struct alignas(8) Summary {
    float top, sum;

    INLINE float sum_against(float higher) const { return sum * weigh(top, higher); }

    // The factor that turns a weight against `lower` into a result.
    INLINE float scale(float lower) const { return sum == 0 ? 0 : weigh(lower, top) / sum; }

    INLINE void add(Summary other) {
        const float higher = fmaxf(top, other.top);
        *this = {higher, sum_against(higher) + other.sum_against(higher)};
    }
};

// Gives each of a team's lanes in a warp the summary of them all.
INLINE Summary merge_lanes(Summary summary) {
    float top = summary.top;
    UNROLLED for (int step = 1; step < LANES; step *= 2)
        top = fmaxf(top, __shfl_xor_sync(~0u, top, step));
    float sum = summary.sum_against(top);
    UNROLLED for (int step = 1; step < LANES; step *= 2) sum += __shfl_xor_sync(~0u, sum, step);
    return {top, sum};
}

// Gives each of a team's lanes in a warp the summary of a list.
INLINE Summary merge_list(const Summary *list, int count) {
    Summary summary = {LOWEST, 0};
    for (int i = threadIdx.x % LANES; i < count; i += LANES) summary.add(list[i]);
    return merge_lanes(summary);
}

#if CLUSTER > 1
// Each warp sends its summary to every block of the cluster, where this barrier counts the bytes. The
// cluster's own barrier would need a fence, which waits for all other traffic to memory.
__shared__ unsigned long long inbox;

INLINE unsigned shared_address(const void *place) { return __cvta_generic_to_shared(place); }

// Every thread calls this first.
INLINE void open_inbox() {
    if (threadIdx.x == 0)
        asm volatile("mbarrier.init.shared.b64 [%0], 1;"
                     "mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;"
                     "fence.mbarrier_init.release.cluster;" ::"r"(shared_address(&inbox)),
                     "n"(CLUSTER * WARPS * sizeof(Summary))
                     : "memory");
    __cluster_barrier_arrive_relaxed();
}

// Writes the warp's summary to this place in every block, and waits for those of all other warps.
INLINE void exchange(Summary summary, Summary *place) {
    const unsigned rank = threadIdx.x % 32;
    __cluster_barrier_wait();
    if (rank < CLUSTER)
        asm volatile("{ .reg .b32 to, barrier;"
                     "mapa.shared::cluster.u32 to, %0, %2;"
                     "mapa.shared::cluster.u32 barrier, %1, %2;"
                     "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v2.f32"
                     " [to], {%3, %4}, [barrier]; }" ::"r"(shared_address(place)),
                     "r"(shared_address(&inbox)), "r"(rank), "f"(summary.top), "f"(summary.sum)
                     : "memory");
    for (unsigned ended = 0; !ended;)
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], 0;"
                     "selp.u32 %0, 1, 0, p; }"
                     : "=r"(ended)
                     : "r"(shared_address(&inbox))
                     : "memory");
}
#endif

// Gives each thread the summary of its whole team.
INLINE Summary merge_team(Summary summary) {
    summary = merge_lanes(summary);
    if (WARPS * CLUSTER == 1) return summary;
    __shared__ Summary lists[ROWS][CLUSTER * WARPS];
    Summary *list = lists[threadIdx.x / TEAM];
    Summary *place = list + blockIdx.x % CLUSTER * WARPS + threadIdx.x % TEAM / 32;
#if CLUSTER > 1
    exchange(summary, place);
#else
    if (threadIdx.x % 32 == 0) *place = summary;
    __syncthreads();
#endif
    return merge_list(list, CLUSTER * WARPS);
}

// A thread's loose elements and its first HOLD vectors, as weights against their own maximum.
struct Held {
    float4 vectors[HOLD];
    float loose[LOOSE];
    float top = LOWEST, sum = 0;

    INLINE Held(const Row &row, int first) {
        UNROLLED for (int i = 0; i < HOLD; i++) vectors[i] = row.load(first + i * MEMBERS);
        UNROLLED for (int i = 0; i < LOOSE; i++) loose[i] = row.load_loose(first + i * MEMBERS);
        UNROLLED for (float4 vector : vectors) top = fmaxf(top, top_of(vector));
        UNROLLED for (float element : loose) top = fmaxf(top, element);
        UNROLLED for (float4 &vector : vectors) sum += sum_of(vector = weigh(vector, top));
        UNROLLED for (float &element : loose) sum += element = weigh(element, top);
    }

    INLINE void store(const Row &row, int first, Summary whole) const {
        const float scale = whole.scale(top);
        UNROLLED for (int i = 0; i < HOLD; i++) row.store(first + i * MEMBERS, vectors[i], scale);
        UNROLLED for (int i = 0; i < LOOSE; i++)
            row.store_loose(first + i * MEMBERS, loose[i] * scale);
    }
};

#if SPLIT
// The first vector of this thread, in the block's part of a row.
INLINE int first_in_part(int parts) { return blockIdx.x % parts * HOLD * TEAM + threadIdx.x; }

extern "C" __global__ void __launch_bounds__(THREADS)
softmax_survey(int width, int parts, const float *x, float *summaries) {
    follow_earlier_kernels();
    const Held held(Row(x, nullptr, blockIdx.x / parts, width), first_in_part(parts));
    const Summary part = merge_team({held.top, held.sum});
    if (threadIdx.x == 0) ((Summary *)summaries)[blockIdx.x] = part;
}

extern "C" __global__ void __launch_bounds__(THREADS)
softmax_finish(int width, int parts, const float *x, const float *summaries, float *y) {
    follow_earlier_kernels();
    const Row row(x, y, blockIdx.x / parts, width);
    const Held held(row, first_in_part(parts));
    const Summary *list = (const Summary *)summaries + blockIdx.x / parts * parts;
    Summary summary = {LOWEST, 0};
    for (int i = threadIdx.x; i < parts; i += TEAM) summary.add(list[i]);
    held.store(row, first_in_part(parts), merge_team(summary));
}

#else
#if CLUSTER > 1
#define CLUSTER_DIMS __cluster_dims__(CLUSTER)
#else
#define CLUSTER_DIMS
#endif

// As many blocks as the registers allow share a multiprocessor, so that some load while others
// reduce. No card from compute capability 8.0 on has room for fewer than MOST_BLOCKS.
constexpr int FITTING_BLOCKS = 65536 / THREADS / ((4 * (HOLD + LOOSE) + 27) / 8 * 8);
constexpr int MOST_BLOCKS = THREADS < 96 ? 16 : 1536 / THREADS;
constexpr int BLOCKS = FITTING_BLOCKS > MOST_BLOCKS ? MOST_BLOCKS : FITTING_BLOCKS;

extern "C" __global__ void CLUSTER_DIMS __launch_bounds__(THREADS, BLOCKS > 0 ? BLOCKS : 1)
softmax(long long rows, int width, const float *x, float *y) {
#if CLUSTER > 1
    open_inbox();
#endif
    const long long index = (long long)(blockIdx.x / CLUSTER) * ROWS + threadIdx.x / TEAM;
    // An idle team must still reach the barriers.
    const Row row(x, y, index, index < rows ? width : 0);
    const int first = blockIdx.x % CLUSTER * TEAM + threadIdx.x % TEAM;
    const int rest = first + HOLD * MEMBERS;

    follow_earlier_kernels();
    const Held held(row, first);
    Summary summary = {held.top, held.sum};
    _Pragma("unroll 1") for (int at = rest; at < row.vectors; at += MEMBERS) {
        const float4 values = row.load(at);
        const float top = fmaxf(summary.top, top_of(values));
        summary = {top, summary.sum_against(top) + sum_of(weigh(values, top))};
    }
    const Summary whole = merge_team(summary);

    held.store(row, first, whole);
    _Pragma("unroll 1") for (int at = rest; at < row.vectors; at += MEMBERS)
        row.store(at, weigh(row.load(at), whole.top), whole.scale(whole.top));
}
#endif
