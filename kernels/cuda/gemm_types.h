// The types of GEMM's elements and matrices, and the conversions between sums and results.
#pragma once
#include "ptx.h"

#define F16 1
#define BF16 2
#define F32 3
#define F64 4
#define I8 5
#define I32 6
#define F8E4M3 7
#define F8E5M2 8

#define NONE 0
#define TENSOR 1
#define VECTOR 2

#define INPUT_IS_SMALL_FLOAT (INPUT == F8E4M3 || INPUT == F8E5M2)
#define INPUT_IS_8_BITS (INPUT_IS_SMALL_FLOAT || INPUT == I8)
#define OUTPUT_IS_16_BITS (OUTPUT == F16 || OUTPUT == BF16)

// The kernel only moves inputs and 16-bit results, so it holds them as plain bits. Integer sums are
// unsigned, because they wrap around.
#if (INPUT == F16 || INPUT == BF16) && (OUTPUT == INPUT || OUTPUT == F32)
typedef u16 Input;
typedef float Sum;
#elif INPUT_IS_SMALL_FLOAT && (OUTPUT_IS_16_BITS || OUTPUT == F32)
typedef u8 Input;
typedef float Sum;
#elif INPUT == I8 && OUTPUT == I32
typedef u8 Input;
typedef u32 Sum;
#elif INPUT == F32 && OUTPUT == F32
typedef float Input;
typedef float Sum;
#elif INPUT == F64 && OUTPUT == F64
typedef double Input;
typedef double Sum;
#else
#error "this INPUT cannot give this OUTPUT"
#endif

// Pair is two results that are neighbours in memory.
#if OUTPUT_IS_16_BITS
typedef u16 Output;
typedef u32 Pair;

INLINE Pair to_pair(Sum first, Sum second) {
    Pair pair;
    if (OUTPUT == F16) asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
    else asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
    return pair;
}

INLINE Sum to_sum(Output bits) {
    if (OUTPUT == BF16) return __uint_as_float((u32)bits << 16);
    Sum sum;
    asm("cvt.f32.f16 %0, %1;" : "=f"(sum) : "h"(bits));
    return sum;
}
#else
typedef Sum Output;
struct alignas(2 * sizeof(Sum)) Pair {
    Sum first, second;
};

INLINE Pair to_pair(Sum first, Sum second) { return {first, second}; }
INLINE Sum to_sum(Output value) { return value; }
#endif

// A batch of matrices. A line is a run of neighbours in memory; `leading` elements lie between the
// starts of two lines, and `stride` between the starts of two matrices.
template <typename Element> struct Matrix {
    Element *data;
    i64 leading, stride;

    INLINE Element *at(int product, int line, int within) const {
        return data + product * stride + line * leading + within;
    }
};

// A matrix as kernel arguments, and those arguments as a Matrix.
#define MATRIX(type, name) type *name##_data, i64 name##_offset, i64 name##_leading, i64 name##_stride
#define VIEW(name) {name##_data + name##_offset, name##_leading, name##_stride}
