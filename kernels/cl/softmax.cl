// Softmax of each row of a row-major matrix: y = exp(x - max) / sum.
//
// A team of work-items shares a row. Each keeps its first HOLD vectors in registers, so a row that
// fits is read once; the rest of a wider one is read again. -inf gives 0, and so does every element
// of a row that holds nothing else. Elements of +inf share the whole weight. NaN spoils its row.

#ifndef TEAM
#define TEAM 64 // work-items that share a row, a power of two
#endif
#ifndef ROWS
#define ROWS 1 // rows, and so teams, in a work-group
#endif
#ifndef VECTOR
#define VECTOR 4 // adjacent elements in one load
#endif
#ifndef HOLD
#define HOLD 4 // vectors that a work-item keeps in registers
#endif
#ifndef ONLINE
#define ONLINE 1 // beyond HOLD: 1 reads twice and takes more exps, 0 parks the exps in y
#endif

#include "vector.h"

#define STRIDE (TEAM * VECTOR)
#define LEADERS (TEAM < 16 ? TEAM : 16)

typedef VECTOR_OF(float, VECTOR) Floats;
typedef LANES_OF(float, VECTOR) Lanes;

// Reads a vector, with `missing` for what lies past the end of the row.
INLINE Floats load(const __global float *row, int at, int width, float missing) {
    if (width % VECTOR == 0) return at < width ? *(const __global Floats *)(row + at) : missing;
    if (at + VECTOR <= width) return VLOAD(VECTOR, row + at);
    Lanes read;
    UNROLLED for (int i = 0; i < VECTOR; i++) read.at[i] = at + i < width ? row[at + i] : missing;
    return read.all;
}

INLINE void store(Floats values, __global float *row, int at, int width) {
    const Lanes written = {values};
    if (at + VECTOR > width) {
        UNROLLED for (int i = 0; i < VECTOR - 1; i++) if (at + i < width) row[at + i] = written.at[i];
    } else if (width % VECTOR == 0) {
        *(__global Floats *)(row + at) = values;
    } else {
        VSTORE(VECTOR, values, row + at);
    }
}

// exp(x - top), but 1 where both are +inf.
INLINE Floats weigh(Floats x, Floats top) {
    return exp(x == top ? (Floats)0 : x - top);
}

INLINE float combine(float a, float b, bool by_max) {
    return by_max ? fmax(a, b) : a + b;
}

// The maximum or the sum over all lanes of the whole team. `shared` holds TEAM + LEADERS values.
INLINE float reduce(Floats values, bool by_max, __local float *shared, int member) {
    const Lanes lanes = {values};
    float total = lanes.at[0];
    UNROLLED for (int i = 1; i < VECTOR; i++) total = combine(total, lanes.at[i], by_max);
#if TEAM > 1
    shared[member] = total;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (member < LEADERS) {
        for (int i = LEADERS; i < TEAM; i += LEADERS) total = combine(total, shared[member + i], by_max);
        shared[TEAM + member] = total;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    total = shared[TEAM];
    for (int i = 1; i < LEADERS; i++) total = combine(total, shared[TEAM + i], by_max);
#endif
    return total;
}

__kernel __attribute__((reqd_work_group_size(TEAM * ROWS, 1, 1)))
void softmax(long rows, int columns, const __global float *restrict x, __global float *restrict y) {
    __local float memory[ROWS][TEAM + LEADERS] __attribute__((aligned(16)));
    const int member = get_local_id(0) % TEAM, team = get_local_id(0) / TEAM;
    const long row = (long)get_group_id(0) * ROWS + team;
    const int width = row < rows ? columns : 0; // an idle team must still reach the barriers
    const int first = member * VECTOR, rest = first + HOLD * STRIDE;
    x += row * width;
    y += row * width;

    // A finite start keeps -inf from ever being subtracted from itself.
    Floats held[HOLD ? HOLD : 1], tops = -FLT_MAX, sums = 0;
    UNROLLED for (int i = 0; i < HOLD; i++) held[i] = load(x, first + i * STRIDE, width, -INFINITY);
    UNROLLED for (int i = 0; i < HOLD; i++) tops = fmax(tops, held[i]);
    for (int at = rest; at < width; at += STRIDE) {
        const Floats values = load(x, at, width, -INFINITY), raised = fmax(tops, values);
        if (ONLINE) sums = sums * weigh(tops, raised) + weigh(values, raised);
        tops = raised;
    }
    const float top = reduce(tops, true, memory[team], member);

    if (ONLINE && rest < width) sums *= weigh(tops, top);
    UNROLLED for (int i = 0; i < HOLD; i++) sums += held[i] = weigh(held[i], top);
    for (int at = rest; !ONLINE && at < width; at += STRIDE) {
        const Floats weights = weigh(load(x, at, width, -INFINITY), top);
        store(weights, y, at, width);
        sums += weights;
    }
    const float sum = reduce(sums, false, memory[team], member), scale = sum == 0 ? 0 : 1 / sum;

    UNROLLED for (int i = 0; i < HOLD; i++) store(held[i] * scale, y, first + i * STRIDE, width);
    for (int at = rest; at < width; at += STRIDE) {
        const Floats weights = ONLINE ? weigh(load(x, at, width, 0), top) : load(y, at, width, 0);
        store(weights * scale, y, at, width);
    }
}
