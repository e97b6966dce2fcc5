// Each work-group adds its share of `values` into one element of `sums`. GROUP is a power of two.
__kernel void sum(uint n, __global const float *values, __global float *sums, __local float *tree) {
    uint item = get_local_id(0);
    float own = 0;
    for (uint i = get_global_id(0); i < n; i += get_global_size(0)) own += values[i];
    tree[item] = own;
    for (uint width = GROUP / 2; width > 0; width /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (item < width) tree[item] += tree[item + width];
    }
    if (item == 0) sums[get_group_id(0)] = tree[0];
}
