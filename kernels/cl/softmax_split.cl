// Softmax of a few very wide rows, each of which is shared by several work-groups.
//
// With two launches, each work-group holds one part of a row in registers. softmax_survey finds each
// part's maximum and sum, and softmax_finish combines those. softmax_repeated saves the second
// launch: every work-group finds the whole row's maximum and sum for itself.
#include "softmax.cl"

#define PART (HOLD * STRIDE)
#define SPLIT_KERNEL __kernel __attribute__((reqd_work_group_size(TEAM, 1, 1))) void

// Reads the work-group's part, and returns where this work-item's first vector lies in the row.
INLINE int load_part(Floats *held, const __global float *row, int width, int parts) {
    const int first = get_group_id(0) % parts * PART + get_local_id(0) * VECTOR;
    UNROLLED for (int i = 0; i < HOLD; i++) held[i] = load(row, first + i * STRIDE, width, -INFINITY);
    return first;
}

SPLIT_KERNEL softmax_survey(int width, int parts, const __global float *restrict x,
                            __global float2 *restrict surveys) {
    __local float memory[TEAM + LEADERS];
    Floats held[HOLD], tops = -FLT_MAX, sums = 0;
    load_part(held, x + get_group_id(0) / parts * width, width, parts);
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
    const int first = load_part(held, x + row * width, width, parts), member = get_local_id(0);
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

SPLIT_KERNEL softmax_repeated(int width, int groups, const __global float *restrict x,
                              __global float *restrict y) {
    __local float memory[TEAM + LEADERS];
    const int member = get_local_id(0), first = member * VECTOR;
    x += get_group_id(0) / groups * width;
    y += get_group_id(0) / groups * width;

    Floats held[HOLD], tops = -FLT_MAX, sums = 0;
    for (int at = first; at < width; at += PART) {
        Floats raised = tops;
        UNROLLED for (int i = 0; i < HOLD; i++) held[i] = load(x, at + i * STRIDE, width, -INFINITY);
        UNROLLED for (int i = 0; i < HOLD; i++) raised = fmax(raised, held[i]);
        sums *= weigh(tops, raised);
        // exp2 is cheaper than exp. The product's rounding matters only in terms too small to count.
        UNROLLED for (int i = 0; i < HOLD; i++)
            sums += exp2(held[i] == raised ? (Floats)0 : (held[i] - raised) * M_LOG2E_F);
        tops = raised;
    }
    const float top = reduce(tops, true, memory, member);
    const float sum = reduce(sums * weigh(tops, top), false, memory, member);
    const float scale = sum == 0 ? 0 : 1 / sum;
    for (int at = first + get_group_id(0) % groups * PART; at < width; at += groups * PART) {
        UNROLLED for (int i = 0; i < HOLD; i++) held[i] = load(x, at + i * STRIDE, width, -INFINITY);
        UNROLLED for (int i = 0; i < HOLD; i++) store(weigh(held[i], top) * scale, y, at + i * STRIDE, width);
    }
}
