// One pass of a stable radix sort. Each work-item owns CHUNK keys, and a column of `counts`.
#define DIGITS (1 << BITS)
#define DIGIT(key) ((key) >> shift & (DIGITS - 1))
#define OWN(digit) counts[(digit) * get_global_size(0) + get_global_id(0)]

__kernel void count(__global const uint *keys, __global uint *counts, uint shift) {
    for (int digit = 0; digit < DIGITS; digit++) OWN(digit) = 0;
    for (int i = 0; i < CHUNK; i++) OWN(DIGIT(keys[get_global_id(0) * CHUNK + i]))++;
}

// Turns each count into the position of the first key that it counts.
__kernel void scan(__global uint *counts, uint length) {
    for (uint i = 0, before = 0; i < length; i++) {
        uint own = counts[i];
        counts[i] = before;
        before += own;
    }
}

__kernel void place(__global const uint *keys, __global uint *counts, __global uint *moved, uint shift) {
    for (int i = 0; i < CHUNK; i++) {
        uint key = keys[get_global_id(0) * CHUNK + i];
        moved[OWN(DIGIT(key))++] = key;
    }
}
