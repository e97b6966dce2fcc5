// The launches around GEMM that make it a contraction, in any format of numbers. Formats, sizes and
// strides are all arguments, so that one program serves every problem.
#include "vector.h"

#ifndef MATRIX_BITS
#define MATRIX_BITS 32 // the floats that GEMM multiplies; halves give sums of 32 bits
#endif

#if MATRIX_BITS == 64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double Real;
typedef double2 Complex;
#else
typedef float Real;
typedef float2 Complex;
#endif
#if MATRIX_BITS == 16
#define Staged half
#define STAGE(value, position, matrix) vstore_half(value, position, matrix)
#else
#define Staged Real
#define STAGE(value, position, matrix) (matrix)[position] = (value)
#endif

// The same order as that of NumberFormat.
enum { F16, F32, F64, BF16, XF32, F8, BF8, I8, I8X4, I32, COMPLEX64, COMPLEX128 };

#define MOST_AXES 16
typedef struct { long of[MOST_AXES]; } Axes;

// Each work-item takes one combination of `rank` axes. `strides` are those in GEMM's matrix.
#define WALK int count, int rank, Axes extents, Axes strides
// Runs a statement for each axis, with the work-item's coordinate in `at`.
#define EACH_AXIS(statement)                                                    \
    uint rest = get_global_id(0);                                               \
    UNROLLED for (int axis = 0; axis < MOST_AXES; axis++) if (axis < rank) {    \
        const uint extent = extents.of[axis];                                   \
        const long at = rest % extent;                                          \
        rest /= extent;                                                         \
        statement;                                                              \
    }

INLINE int lanes_of(int format) { return format == I8X4 ? 4 : format >= COMPLEX64 ? 2 : 1; }
INLINE int mantissa_bits(int format) { return format == F8 ? 3 : 2; }
INLINE int exponent_bias(int format) { return format == F8 ? 8 : 16; }

INLINE float from_small_float(uchar byte, int format) {
    const int bits = mantissa_bits(format), exponent = (byte & 0x7f) >> bits;
    const int steps = byte % (1 << bits) + (min(exponent, 1) << bits);
    const float size = ldexp((float)steps, max(exponent, 1) - exponent_bias(format) - bits);
    return byte == 0x80 ? NAN : byte > 0x80 ? -size : size;
}

// Rounds to the nearest, and saturates.
INLINE uchar to_small_float(float value, int format) {
    if (!isfinite(value)) return 0x80;
    const int bits = mantissa_bits(format), bias = exponent_bias(format);
    const int exponent = max((int)(as_uint(value) >> 23 & 0xff) - 127 + bias, 1);
    const int steps = rint(ldexp(fabs(value), bias + bits - exponent));
    const int size = min(((exponent - 1) << bits) + steps, 0x7f);
    return size == 0 || value > 0 ? size : size | 0x80;
}

INLINE Real get(const __global uchar *from, int format, long index) {
    switch (format) {
    case F16: return vload_half(index, (const __global half *)from);
    case BF16: return as_float((uint)((const __global ushort *)from)[index] << 16);
    case XF32: return as_float(((const __global uint *)from)[index] & ~0x1fffu);
    case F8: case BF8: return from_small_float(from[index], format);
    case I8: case I8X4: return as_char(from[index]);
    default: return ((const __global Real *)from)[index];
    }
}

INLINE void put(Real value, __global uchar *to, int format, long index) {
    const uint bits = as_uint((float)value);
    switch (format) {
    case F16: vstore_half((float)value, index, (__global half *)to); break;
    case BF16: ((__global ushort *)to)[index] = isnan(value) ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16; break;
    case F8: case BF8: to[index] = to_small_float(value, format); break;
    default: ((__global Real *)to)[index] = value;
    }
}

// Copies a factor into a dense matrix. An element's lanes lie `lane_stride` apart there. A complex
// element of B also fills a second column, as (imaginary, real) beside (real, -imaginary).
// Pad p leaves an element in memory if its distance, which starts at pad_first and moves by pad_p
// along the axes, lies from 0 to below pad_limit.
__kernel void contraction_gather(WALK, const __global uchar *from, int format, int conjugates, long first,
                                 Axes steps, __global Staged *matrix, long lane_stride, long second_column,
                                 int pads, Axes pad_first, Axes pad_limit, Axes pad_0, Axes pad_1,
                                 Axes pad_2, Axes pad_3) {
    if (get_global_id(0) >= count) return;
    long source = first, target = 0;
    long4 distance = (long4)(pad_first.of[0], pad_first.of[1], pad_first.of[2], pad_first.of[3]);
    EACH_AXIS({
        source += at * steps.of[axis];
        target += at * strides.of[axis];
        if (pads) distance += at * (long4)(pad_0.of[axis], pad_1.of[axis], pad_2.of[axis], pad_3.of[axis]);
    })
    const long4 limit = (long4)(pad_limit.of[0], pad_limit.of[1], pad_limit.of[2], pad_limit.of[3]);
    const bool is_zero = source < 0 || any(((long4)(0, 1, 2, 3) < pads) & ((distance < 0) | (distance >= limit)));
    const int lanes = lanes_of(format);
    for (int lane = 0; lane < lanes; lane++) {
        Real value = is_zero ? 0 : get(from, format, source * lanes + lane);
        if (lanes == 2 && lane == 1 && conjugates) value = -value;
        if (second_column) STAGE(value, target + second_column + (1 - lane) * lane_stride, matrix);
        STAGE(second_column && lane == 1 ? -value : value, target + lane * lane_stride, matrix);
    }
}

INLINE Complex times(Complex a, Complex b) {
    return (Complex)(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x);
}

// D = alpha sums + beta C. A sum's imaginary part lies `imaginary` after its real part.
__kernel void contraction_scatter(WALK, const __global Real *sums, long imaginary, int format, Complex alpha,
                                  Complex beta, const __global uchar *c, long c_first, Axes c_steps,
                                  __global uchar *d, long d_first, Axes d_steps) {
    if (get_global_id(0) >= count) return;
    long own = 0, in_c = c_first, in_d = d_first;
    EACH_AXIS({
        own += at * strides.of[axis];
        in_c += at * c_steps.of[axis];
        in_d += at * d_steps.of[axis];
    })
    // With beta 0, C may hold NaN.
    const bool adds = beta.x != 0 || beta.y != 0;
    if (format == I32) {
        const uint addend = adds ? (uint)(int)beta.x * ((const __global uint *)c)[in_c] : 0;
        ((__global uint *)d)[in_d] = (uint)(int)alpha.x * (uint)(long)sums[own] + addend;
    } else if (format >= COMPLEX64) {
        Complex value = times(alpha, (Complex)(sums[own], sums[own + imaginary]));
        if (adds) value += times(beta, ((const __global Complex *)c)[in_c]);
        ((__global Complex *)d)[in_d] = value;
    } else {
        put(alpha.x * sums[own] + (adds ? beta.x * get(c, format, in_c) : 0), d, format, in_d);
    }
}
