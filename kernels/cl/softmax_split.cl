// Softmax of a few very wide rows, each of which is shared by several work-groups.
//
// With two launches, each work-group holds one part of a row in registers. softmax_survey finds each
// part's maximum and sum, and softmax_finish combines those. softmax_repeated saves the second
// launch: every work-group finds the whole row's maximum and sum for itself.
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

// Raises `top` to the largest element so far, and adds the elements' weights to the sums. This
// arithmetic bounds the speed, so it uses exp2, whose extra rounding shows only in negligible terms.
INLINE void add_weights(const Floats *held, float *top, Floats *sums) {
    Lanes tops = {(Floats)*top};
    UNROLLED for (int i = 0; i < HOLD; i++) tops.all = fmax(tops.all, held[i]);
    float raised = tops.at[0];
    UNROLLED for (int lane = 1; lane < VECTOR; lane++) raised = fmax(raised, tops.at[lane]);
    *sums *= raised == *top ? 1 : exp(*top - raised);
    *top = raised;
    if (isinf(raised)) UNROLLED for (int i = 0; i < HOLD; i++) *sums += weigh(held[i], raised);
    else UNROLLED for (int i = 0; i < HOLD; i++) *sums += exp2((held[i] - raised) * M_LOG2E_F);
}

SPLIT_KERNEL softmax_repeated(int width, int groups, const __global float *restrict x,
                              __global float *restrict y) {
    __local float memory[TEAM + LEADERS];
    const int member = get_local_id(0);
    x += get_group_id(0) / groups * width;
    y += get_group_id(0) / groups * width;

    Floats held[HOLD], sums = 0;
    float own_top = -FLT_MAX;
    int at = member * VECTOR;
    for (; width % VECTOR == 0 && at + (HOLD - 1) * STRIDE < width; at += PART) {
        UNROLLED for (int i = 0; i < HOLD; i++) held[i] = *(const __global Floats *)(x + at + i * STRIDE);
        add_weights(held, &own_top, &sums);
    }
    for (; at < width; at += PART) {
        load_part(held, x, at, width);
        add_weights(held, &own_top, &sums);
    }
    const float top = reduce(own_top, true, memory, member);
    const float sum = reduce(sums * weigh(own_top, top), false, memory, member);
    const float scale = sum == 0 ? 0 : 1 / sum;
    for (at = own_start(groups); at < width; at += groups * PART) {
        load_part(held, x, at, width);
        UNROLLED for (int i = 0; i < HOLD; i++) store(weigh(held[i], top) * scale, y, at + i * STRIDE, width);
    }
}
