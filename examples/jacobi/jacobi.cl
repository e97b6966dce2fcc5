// One Jacobi iteration on an n by n grid, outside of which the solution is 0.
#define AT(x, y) (min(x, y) >= 0 && max(x, y) < n ? u[(y) * n + (x)] : 0)

__kernel void relax(int n, __global const float *load, __global const float *u, __global float *next) {
    int x = get_global_id(0), y = get_global_id(1);
    if (x >= n || y >= n) return;
    next[y * n + x] = (AT(x - 1, y) + AT(x + 1, y) + AT(x, y - 1) + AT(x, y + 1) + load[y * n + x]) / 4;
}
