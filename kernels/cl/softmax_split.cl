// Softmax of a few very wide rows. Each work-group takes one part of a row, which it holds in
// registers. The first launch finds each part's maximum and sum, and the second combines those.
#include "softmax.cl"

#define PART (HOLD * STRIDE)
#define SPLIT_KERNEL __kernel __attribute__((reqd_work_group_size(TEAM, 1, 1))) void

// Reads a work-item's share of a part, with -inf past the end of the row. A branch before each load
// would make it wait for the last, so the addresses are clamped instead.
INLINE void load_part(Floats *held, const __global float *row, int first, int width) {
    if (width % VECTOR == 0) UNROLLED for (int i = 0; i < HOLD; i++) {
        const int at = first + i * STRIDE;
        const Floats read = *(const __global Floats *)(row + min(at, width - VECTOR));
        held[i] = at < width ? read : -INFINITY;
    } else UNROLLED for (int i = 0; i < HOLD; i++) {
        Lanes lanes;
        UNROLLED for (int lane = 0; lane < VECTOR; lane++) {
            const int at = first + i * STRIDE + lane;
            const float read = row[min(at, width - 1)];
            lanes.at[lane] = at < width ? read : -INFINITY;
        }
        held[i] = lanes.all;
    }
}

INLINE int own_start(int parts) {
    return get_group_id(0) % parts * PART + get_local_id(0) * VECTOR;
}

SPLIT_KERNEL softmax_survey(int width, int parts, const __global float *restrict x,
                            __global float2 *restrict surveys) {
    __local float memory[TEAM + LEADERS];
    Floats held[HOLD], tops = -FLT_MAX, sums = 0;
    load_part(held, x + get_group_id(0) / parts * width, own_start(parts), width);
    UNROLLED for (int i = 0; i < HOLD; i++) tops = fmax(tops, held[i]);
    const float top = reduce(tops, true, memory, get_local_id(0));
    UNROLLED for (int i = 0; i < HOLD; i++) sums += weigh(held[i], top);
    const float sum = reduce(sums, false, memory, get_local_id(0));
    if (get_local_id(0) == 0) surveys[get_group_id(0)] = (float2)(top, sum);
}

SPLIT_KERNEL softmax_finish(int width, int parts, const __global float *restrict x,
                            const __global float2 *restrict surveys, __global float *restrict y) {
    __local float memory[TEAM + LEADERS];
    const size_t row = get_group_id(0) / parts;
    Floats held[HOLD];
    const int first = own_start(parts), member = get_local_id(0);
    load_part(held, x + row * width, first, width);
    surveys += row * parts;

    float own_top = -FLT_MAX;
    for (int part = member; part < parts; part += TEAM) own_top = fmax(own_top, surveys[part].x);
    const float top = reduce(own_top, true, memory, member);
    // Every lane holds the same sum, so the total counts it VECTOR times.
    Floats sums = 0;
    for (int part = member; part < parts; part += TEAM) sums += surveys[part].y * weigh(surveys[part].x, top);
    const float sum = reduce(sums, false, memory, member), scale = sum == 0 ? 0 : VECTOR / sum;
    UNROLLED for (int i = 0; i < HOLD; i++)
        store(weigh(held[i], top) * scale, y + row * width, first + i * STRIDE, width);
}
