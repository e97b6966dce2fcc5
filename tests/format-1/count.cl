// With PER_ITEM=3, the last element is never written.
__kernel void count(__global int *y) {
    for (int i = get_global_id(0) * PER_ITEM, done = 0; done < PER_ITEM; i++, done++) y[i] = i;
}
