// half and bf16, in both dialects' spellings. A vendor's own types are used wherever its compiler has them.
// The unit that includes this defines TK_BFLOAT16 if the kernel uses bf16.

#ifdef __CUDACC_RTC__
#include <cuda_fp16.h>
typedef __half _Float16;
#if TK_BFLOAT16
#include <cuda_bf16.h>
#endif
#else

namespace tk_dialect {

__device__ __forceinline__ unsigned short round_to_bfloat16(float value) {
  const unsigned bits = __float_as_uint(value);
  return value != value ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}
__device__ __forceinline__ float widen_bfloat16(unsigned short bits) { return __uint_as_float(unsigned(bits) << 16); }

#ifdef TK_EMULATOR
inline unsigned short round_to_half(float value) {
  const unsigned sign = __float_as_uint(value) >> 16 & 0x8000, bits = __float_as_uint(value) & 0x7FFFFFFF;
  if (value != value) return 0x7FFF;
  if (bits >= 0x477FF000) return sign | 0x7C00;
  // Adding a half makes the float's own rounding keep just the bits of a denormal.
  if (bits < 0x38800000) return sign | (__float_as_uint(__uint_as_float(bits) + 0.5f) & 0x7FF);
  return sign | (bits - 0x38000000 + 0xFFF + (bits >> 13 & 1)) >> 13;
}
inline float widen_half(unsigned short bits) {
  const unsigned sign = (bits & 0x8000u) << 16, shifted = (bits & 0x7FFFu) << 13;
  const bool is_finite = (bits & 0x7C00) != 0x7C00;
  return __uint_as_float(sign | (is_finite ? __float_as_uint(__uint_as_float(shifted) * 0x1p112f) : shifted | 0x7F800000));
}
// What the host's compiler calls for _Float16.
extern "C" __attribute__((used)) inline _Float16 __truncsfhf2(float value) { return __builtin_bit_cast(_Float16, round_to_half(value)); }
extern "C" __attribute__((used)) inline _Float16 __truncdfhf2(double value) { return __truncsfhf2(value); }
extern "C" __attribute__((used)) inline float __extendhfsf2(_Float16 value) { return widen_half(__builtin_bit_cast(unsigned short, value)); }
#endif

template <class Format> struct raw16 { unsigned short x; };

// Arithmetic is done in float and rounded once, which gives the hardware's result.
template <class Format> struct float16 {
  unsigned short __x;
  float16() = default;
  __device__ float16(float value) : __x(Format::round(value)) {}
  __device__ constexpr float16(raw16<Format> raw) : __x(raw.x) {}
  __device__ operator float() const { return Format::widen(__x); }
  __device__ operator raw16<Format>() const { return {__x}; }
  __device__ friend float16 operator-(float16 a) { return -float(a); }
#define TK_ARITHMETIC(op)                                                                           \
  __device__ friend float16 operator op(float16 a, float16 b) { return float(a) op float(b); }      \
  __device__ friend float16& operator op##=(float16& a, float16 b) { return a = a op b; }
  TK_ARITHMETIC(+) TK_ARITHMETIC(-) TK_ARITHMETIC(*) TK_ARITHMETIC(/)
#undef TK_ARITHMETIC
};

template <class T> struct __align__(4) pair16 {
  T x, y;
  pair16() = default;
  __device__ constexpr pair16(T x, T y) : x(x), y(y) {}
  __device__ friend pair16 operator-(pair16 a) { return {-a.x, -a.y}; }
  __device__ friend bool operator==(pair16 a, pair16 b) { return a.x == b.x && a.y == b.y; }
  __device__ friend bool operator!=(pair16 a, pair16 b) { return !(a == b); }
#define TK_ARITHMETIC(op)                                                                           \
  __device__ friend pair16 operator op(pair16 a, pair16 b) { return {a.x op b.x, a.y op b.y}; }     \
  __device__ friend pair16& operator op##=(pair16& a, pair16 b) { return a = a op b; }
  TK_ARITHMETIC(+) TK_ARITHMETIC(-) TK_ARITHMETIC(*) TK_ARITHMETIC(/)
#undef TK_ARITHMETIC
};

}  // namespace tk_dialect

#define TK_OF_ONE(T, name, result)                              \
  TK_FALLBACK T h##name(T held) { const float a = held; return result; } \
  TK_FALLBACK T##2 h2##name(T##2 a) { return {h##name(a.x), h##name(a.y)}; }
#define TK_OF_TWO(T, name, name2, result)                       \
  TK_FALLBACK T name(T a, T b) { return result; }               \
  TK_FALLBACK T##2 name2(T##2 a, T##2 b) { return {name(a.x, b.x), name(a.y, b.y)}; }
#define TK_COMPARISON(T, name, op)                              \
  TK_FALLBACK bool __h##name(T a, T b) { return float(a) op float(b); } \
  TK_FALLBACK T##2 __h##name##2(T##2 a, T##2 b) { return {float(__h##name(a.x, b.x)), float(__h##name(a.y, b.y))}; } \
  TK_FALLBACK bool __hb##name##2(T##2 a, T##2 b) { return __h##name(a.x, b.x) && __h##name(a.y, b.y); }

// The type `T` and its pair, with the functions that have `word` in their names.
#define TK_FLOAT16(T, word)                                                                               \
  struct tk_##word##_format {                                                                             \
    static __device__ unsigned short round(float value) { return tk_dialect::round_to_##word(value); }    \
    static __device__ float widen(unsigned short bits) { return tk_dialect::widen_##word(bits); }         \
  };                                                                                                      \
  typedef tk_dialect::float16<tk_##word##_format> T;                                                      \
  typedef tk_dialect::raw16<tk_##word##_format> T##_raw;                                                  \
  typedef tk_dialect::pair16<T> T##2;                                                                     \
  TK_FALLBACK T __float2##word(float a) { return a; }                                                     \
  TK_FALLBACK T __float2##word##_rn(float a) { return a; }                                                \
  TK_FALLBACK T __double2##word(double a) { return float(a); }                                            \
  TK_FALLBACK T __int2##word##_rn(int a) { return float(a); }                                             \
  TK_FALLBACK T __uint2##word##_rn(unsigned a) { return float(a); }                                       \
  TK_FALLBACK T __ushort_as_##word(unsigned short bits) { return T##_raw{bits}; }                         \
  TK_FALLBACK T __short_as_##word(short bits) { return __ushort_as_##word(bits); }                        \
  TK_FALLBACK float __##word##2float(T a) { return a; }                                                   \
  TK_FALLBACK int __##word##2int_rn(T a) { return rintf(a); }                                             \
  TK_FALLBACK int __##word##2int_rz(T a) { return float(a); }                                             \
  TK_FALLBACK unsigned short __##word##_as_ushort(T a) { return a.__x; }                                  \
  TK_FALLBACK short __##word##_as_short(T a) { return a.__x; }                                            \
  TK_FALLBACK T##2 make_##word##2(T x, T y) { return {x, y}; }                                            \
  TK_FALLBACK T##2 __halves2##word##2(T x, T y) { return {x, y}; }                                        \
  TK_FALLBACK T##2 __##word##2##word##2(T a) { return {a, a}; }                                           \
  TK_FALLBACK T##2 __float2##word##2_rn(float a) { return {a, a}; }                                       \
  TK_FALLBACK T##2 __floats2##word##2_rn(float x, float y) { return {x, y}; }                             \
  TK_FALLBACK T##2 __float22##word##2_rn(float2 a) { return {float(a.x), float(a.y)}; }                   \
  TK_FALLBACK T##2 __low2##word##2(T##2 a) { return {a.x, a.x}; }                                         \
  TK_FALLBACK T##2 __high2##word##2(T##2 a) { return {a.y, a.y}; }                                        \
  TK_FALLBACK T##2 __lows2##word##2(T##2 a, T##2 b) { return {a.x, b.x}; }                                \
  TK_FALLBACK T##2 __highs2##word##2(T##2 a, T##2 b) { return {a.y, b.y}; }                               \
  TK_FALLBACK T##2 __lowhigh2highlow(T##2 a) { return {a.y, a.x}; }                                       \
  TK_FALLBACK T __low2##word(T##2 a) { return a.x; }                                                      \
  TK_FALLBACK T __high2##word(T##2 a) { return a.y; }                                                     \
  TK_FALLBACK float __low2float(T##2 a) { return a.x; }                                                   \
  TK_FALLBACK float __high2float(T##2 a) { return a.y; }                                                  \
  TK_FALLBACK float2 __##word##22float2(T##2 a) { return make_float2(a.x, a.y); }                         \
  TK_FALLBACK T __hfma(T a, T b, T c) { return fmaf(a, b, c); }                                           \
  TK_FALLBACK T##2 __hfma2(T##2 a, T##2 b, T##2 c) { return {__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)}; } \
  TK_FALLBACK T __hneg(T a) { return -a; }                                                                \
  TK_FALLBACK T##2 __hneg2(T##2 a) { return -a; }                                                         \
  TK_FALLBACK T __habs(T a) { return fabsf(a); }                                                          \
  TK_FALLBACK T##2 __habs2(T##2 a) { return {__habs(a.x), __habs(a.y)}; }                                 \
  TK_FALLBACK bool __hisnan(T a) { return isnan(float(a)); }                                              \
  TK_FALLBACK int __hisinf(T a) { return isinf(float(a)) ? (float(a) < 0 ? -1 : 1) : 0; }                 \
  TK_OF_TWO(T, __hadd, __hadd2, a + b) TK_OF_TWO(T, __hsub, __hsub2, a - b)                               \
  TK_OF_TWO(T, __hmul, __hmul2, a * b) TK_OF_TWO(T, __hdiv, __h2div, a / b)                               \
  TK_OF_TWO(T, __hadd_rn, __hadd2_rn, a + b) TK_OF_TWO(T, __hmul_rn, __hmul2_rn, a * b)                   \
  TK_OF_TWO(T, __hmax, __hmax2, fmaxf(a, b)) TK_OF_TWO(T, __hmin, __hmin2, fminf(a, b))                   \
  TK_COMPARISON(T, eq, ==) TK_COMPARISON(T, ne, !=) TK_COMPARISON(T, lt, <)                               \
  TK_COMPARISON(T, le, <=) TK_COMPARISON(T, gt, >) TK_COMPARISON(T, ge, >=)                               \
  TK_OF_ONE(T, sqrt, sqrtf(a)) TK_OF_ONE(T, rsqrt, rsqrtf(a)) TK_OF_ONE(T, rcp, 1 / a)                    \
  TK_OF_ONE(T, exp, expf(a)) TK_OF_ONE(T, exp2, exp2f(a)) TK_OF_ONE(T, log, logf(a))                      \
  TK_OF_ONE(T, log2, log2f(a)) TK_OF_ONE(T, sin, sinf(a)) TK_OF_ONE(T, cos, cosf(a))                      \
  TK_OF_ONE(T, tanh, tanhf(a)) TK_OF_ONE(T, floor, floorf(a)) TK_OF_ONE(T, ceil, ceilf(a))                \
  TK_OF_ONE(T, rint, rintf(a)) TK_OF_ONE(T, trunc, truncf(a))

#ifdef TK_EMULATOR
TK_FLOAT16(__half, half)
typedef __half half;
typedef __half2 half2;
#else
TK_OF_ONE(__half, tanh, tanhf(a))
TK_FALLBACK __half2 __hmax2(__half2 a, __half2 b) { return {__hmax(__low2half(a), __low2half(b)), __hmax(__high2half(a), __high2half(b))}; }
TK_FALLBACK __half2 __hmin2(__half2 a, __half2 b) { return {__hmin(__low2half(a), __low2half(b)), __hmin(__high2half(a), __high2half(b))}; }
TK_FALLBACK __half __double2half(double a) { return __half(a); }
#endif
#if TK_BFLOAT16
TK_FLOAT16(__nv_bfloat16, bfloat16)
typedef __nv_bfloat16 nv_bfloat16;
typedef __nv_bfloat162 nv_bfloat162;
#endif

#ifndef TK_EMULATOR
// AMD's atomics start at 32 bits, so this swaps the whole word that holds the value.
#define TK_ATOMIC_ADD(T)                                                                  \
  TK_FALLBACK T atomicAdd(T* address, T value) {                                          \
    unsigned* const word = (unsigned*)((uintptr_t)address & ~3ull);                       \
    for (unsigned seen = *(volatile unsigned*)word;;) {                                   \
      T parts[4 / sizeof(T)];                                                             \
      memcpy(parts, &seen, 4);                                                            \
      const int mine = (uintptr_t)address % 4 / sizeof(T);                                \
      const T old = parts[mine];                                                          \
      parts[mine] = old + value;                                                          \
      unsigned next, expected = seen;                                                     \
      memcpy(&next, parts, 4);                                                            \
      if ((seen = atomicCAS(word, expected, next)) == expected) return old;               \
    }                                                                                     \
  }
TK_ATOMIC_ADD(__half) TK_ATOMIC_ADD(__half2)
#if TK_BFLOAT16
TK_ATOMIC_ADD(__nv_bfloat16) TK_ATOMIC_ADD(__nv_bfloat162)
#endif
#endif

#endif

template <> struct tk_signature::number<__half> { static constexpr int kind = 'f'; };
#ifndef __CUDACC_RTC__
template <> struct tk_signature::number<_Float16> { static constexpr int kind = 'f'; };
#endif

#if TK_BFLOAT16
typedef __nv_bfloat16 __hip_bfloat16;
typedef __nv_bfloat162 __hip_bfloat162;
typedef __nv_bfloat16_raw __hip_bfloat16_raw;
#ifndef __HIPCC_RTC__
// HIP's older bf16. Nothing becomes one unasked, so it mixes with floats as a float.
struct hip_bfloat16 {
  unsigned short data;
  hip_bfloat16() = default;
  __device__ explicit hip_bfloat16(float value) : data(__bfloat16_as_ushort(__float2bfloat16(value))) {}
  __device__ hip_bfloat16& operator=(float value) { return *this = hip_bfloat16(value); }
  __device__ operator float() const { return __uint_as_float(unsigned(data) << 16); }
#define TK_ARITHMETIC(op)                                                                                                \
  __device__ friend hip_bfloat16 operator op(hip_bfloat16 a, hip_bfloat16 b) { return hip_bfloat16(float(a) op float(b)); } \
  __device__ hip_bfloat16& operator op##=(hip_bfloat16 b) { return *this = *this op b; }
  TK_ARITHMETIC(+) TK_ARITHMETIC(-) TK_ARITHMETIC(*) TK_ARITHMETIC(/)
#undef TK_ARITHMETIC
};
#endif
template <> struct tk_signature::number<__nv_bfloat16> { static constexpr int kind = 'E'; };
template <> struct tk_signature::number<hip_bfloat16> { static constexpr int kind = 'E'; };
#endif
