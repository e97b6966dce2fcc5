__kernel void spin(__global volatile int *y) {
    for (int i = 0; i < ROUNDS; i++) *y = i;
}
