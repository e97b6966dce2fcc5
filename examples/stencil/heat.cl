// A five-point stencil whose edges repeat. Each work-item walks down ROWS rows of one column,
// so that two of its five values are already in registers.
__kernel void heat(int height, int width, float rate,
                   __global const float *before, __global float *after) {
    int x = get_global_id(0), top = get_global_id(1) * ROWS;
    if (x >= width) return;
    int left = max(x - 1, 0), right = min(x + 1, width - 1);
    float above = before[max(top - 1, 0) * width + x], here = before[top * width + x];
    for (int y = top; y < min(top + ROWS, height); y++) {
        float below = before[min(y + 1, height - 1) * width + x];
        float around = above + below + before[y * width + left] + before[y * width + right];
        after[y * width + x] = here + rate * (around - 4 * here);
        above = here;
        here = below;
    }
}
