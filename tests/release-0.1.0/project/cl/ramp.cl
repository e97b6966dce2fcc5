#if SLIP == 3
#error this variant does not compile
#endif

__kernel void ramp(__global float *y) {
    int i = get_global_id(0);
    y[i + (SLIP == 2)] = i + (SLIP == 1);
    if (i == 0) printf("started\n");
}
