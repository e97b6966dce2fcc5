// A value is among the k largest if fewer than k others come before it. The order of `top` is that
// in which the work-items arrive.
__kernel void top(int k, __global const float *x, __global int *found, __global float *top) {
    int own = get_global_id(0), before = 0;
    for (int i = 0; i < get_global_size(0) && !(GIVES_UP && before >= k); i++)
        before += x[i] > x[own] || (x[i] == x[own] && i < own);
    if (before < k) top[atomic_inc(found)] = x[own];
}
