// Names for vector types and their loads and stores at any width, 1 included.
#ifndef VECTOR_H
#define VECTOR_H

// Parameters are tested in ordinary conditions, so that the compiler checks both branches.
#ifdef __clang__
#pragma clang diagnostic ignored "-Wconstant-logical-operand"
#endif

#define JOIN_TOKENS(a, b) a##b
#define JOIN(a, b) JOIN_TOKENS(a, b)
#define PRAGMA_TEXT(text) _Pragma(#text)
#define UNROLL_BY(count) PRAGMA_TEXT(unroll count)
#define UNROLLED _Pragma("unroll")
#define INLINE static inline __attribute__((always_inline))
#define CEIL_DIV(a, b) (((a) + (b) - 1) / (b))
#define ROUND_UP(a, b) (CEIL_DIV(a, b) * (b))

// VECTOR_OF(float, 4) is float4, and VECTOR_OF(float, 1) is float.
#define VECTOR_OF(type, width) JOIN(WIDEN_, width)(type)
#define WIDEN_1(type) type
#define WIDEN_2(type) type##2
#define WIDEN_4(type) type##4
#define WIDEN_8(type) type##8
#define WIDEN_16(type) type##16

// A vector whose elements can be indexed.
#define LANES_OF(type, width) union { VECTOR_OF(type, width) all; type at[width]; }

// The built-in loads and stores. Some drivers define the bare names as macros, so JOIN would not do.
#define VLOAD(width, from) SIZED_LOAD(width, from)
#define VSTORE(width, value, to) SIZED_STORE(width, value, to)
#define VLOAD_HALF(width, from) SIZED_LOAD_HALF(width, from)
#define VSTORE_HALF(width, value, to) SIZED_STORE_HALF(width, value, to)
#define SIZED_LOAD(width, from) vload##width(0, from)
#define SIZED_STORE(width, value, to) vstore##width(value, 0, to)
#define SIZED_LOAD_HALF(width, from) vload_half##width(0, from)
#define SIZED_STORE_HALF(width, value, to) vstore_half##width(value, 0, to)
#define vload1(index, from) ((from)[index])
#define vstore1(value, index, to) ((to)[index] = (value))
#define vload_half1 vload_half
#define vstore_half1 vstore_half

#define IS_ALIGNED(pointer, bytes) ((size_t)(pointer) % (bytes) == 0)

#endif
