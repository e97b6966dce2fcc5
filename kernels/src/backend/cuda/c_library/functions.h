// NVRTC declares the C library's functions by itself, but only outside the namespace std.
#ifndef offsetof
#define offsetof(_TYPE, _MEMBER) ((::size_t)__INTADDR__(&((_TYPE *)0)->_MEMBER))
#endif
#define EXIT_SUCCESS 0
#define EXIT_FAILURE 1

namespace std {
using ::size_t; using ::ptrdiff_t;
typedef decltype(nullptr) nullptr_t;
using ::printf; using ::malloc; using ::free; using ::memcpy; using ::memset;
using ::abs; using ::labs; using ::llabs;

// C++ takes a double for an integer, and for arguments of unlike types. These two have the member
// `_Type` only for the types that this applies to, so that CUDA's own types find their own functions.
template <class _T> struct __graphrun_number {};
template <class _T> struct __graphrun_integer {};
template <> struct __graphrun_number<float> { typedef double _Type; };
template <> struct __graphrun_number<double> { typedef double _Type; };
#define _GRAPHRUN_INTEGER(_T) \
    template <> struct __graphrun_number<_T> { typedef double _Type; }; \
    template <> struct __graphrun_integer<_T> { typedef double _Type; };
_GRAPHRUN_INTEGER(bool) _GRAPHRUN_INTEGER(char)
_GRAPHRUN_INTEGER(signed char) _GRAPHRUN_INTEGER(unsigned char)
_GRAPHRUN_INTEGER(short) _GRAPHRUN_INTEGER(unsigned short)
_GRAPHRUN_INTEGER(int) _GRAPHRUN_INTEGER(unsigned)
_GRAPHRUN_INTEGER(long) _GRAPHRUN_INTEGER(unsigned long)
_GRAPHRUN_INTEGER(long long) _GRAPHRUN_INTEGER(unsigned long long)

#define _GRAPHRUN_PLAIN(_F) using ::_F; using ::_F##f;
#define _GRAPHRUN_UNARY(_F) \
    using ::_F; using ::_F##f; \
    template <class _A, class _D = typename __graphrun_integer<_A>::_Type> \
    __device__ auto _F(_A __a) -> decltype(::_F(_D())) { return ::_F(_D(__a)); }
#define _GRAPHRUN_BINARY(_F) \
    using ::_F; using ::_F##f; \
    template <class _A, class _B, class = typename __graphrun_number<_A>::_Type, \
              class = typename __graphrun_number<_B>::_Type> \
    __device__ double _F(_A __a, _B __b) { return ::_F(double(__a), double(__b)); }
_GRAPHRUN_UNARY(acos) _GRAPHRUN_UNARY(acosh) _GRAPHRUN_UNARY(asin) _GRAPHRUN_UNARY(asinh)
_GRAPHRUN_UNARY(atan) _GRAPHRUN_UNARY(atanh) _GRAPHRUN_UNARY(cbrt) _GRAPHRUN_UNARY(ceil)
_GRAPHRUN_UNARY(cos) _GRAPHRUN_UNARY(cosh) _GRAPHRUN_UNARY(erf) _GRAPHRUN_UNARY(erfc)
_GRAPHRUN_UNARY(exp) _GRAPHRUN_UNARY(exp2) _GRAPHRUN_UNARY(expm1) _GRAPHRUN_UNARY(fabs)
_GRAPHRUN_UNARY(floor) _GRAPHRUN_UNARY(ilogb) _GRAPHRUN_UNARY(lgamma) _GRAPHRUN_UNARY(llrint)
_GRAPHRUN_UNARY(llround) _GRAPHRUN_UNARY(log) _GRAPHRUN_UNARY(log10) _GRAPHRUN_UNARY(log1p)
_GRAPHRUN_UNARY(log2) _GRAPHRUN_UNARY(logb) _GRAPHRUN_UNARY(lrint) _GRAPHRUN_UNARY(lround)
_GRAPHRUN_UNARY(nearbyint) _GRAPHRUN_UNARY(rint) _GRAPHRUN_UNARY(round) _GRAPHRUN_UNARY(sin)
_GRAPHRUN_UNARY(sinh) _GRAPHRUN_UNARY(sqrt) _GRAPHRUN_UNARY(tan) _GRAPHRUN_UNARY(tanh)
_GRAPHRUN_UNARY(tgamma) _GRAPHRUN_UNARY(trunc)
_GRAPHRUN_BINARY(atan2) _GRAPHRUN_BINARY(copysign) _GRAPHRUN_BINARY(fdim) _GRAPHRUN_BINARY(fmax)
_GRAPHRUN_BINARY(fmin) _GRAPHRUN_BINARY(fmod) _GRAPHRUN_BINARY(hypot) _GRAPHRUN_BINARY(nextafter)
_GRAPHRUN_BINARY(pow) _GRAPHRUN_BINARY(remainder)
_GRAPHRUN_PLAIN(fma) _GRAPHRUN_PLAIN(frexp) _GRAPHRUN_PLAIN(ldexp) _GRAPHRUN_PLAIN(modf)
_GRAPHRUN_PLAIN(nan) _GRAPHRUN_PLAIN(remquo) _GRAPHRUN_PLAIN(scalbln) _GRAPHRUN_PLAIN(scalbn)
using ::isfinite; using ::isinf; using ::isnan; using ::signbit;
}
