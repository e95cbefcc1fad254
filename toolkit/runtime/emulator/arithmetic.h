// The maths functions and bit operations of CUDA and HIP, for the CPU.

// Those that a source is likely to define for itself are templates, which give way to its own.
#define TK_YIELDING template <class = void>

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline unsigned __brev(unsigned x) { return __builtin_bitreverse32(x); }
inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return (unsigned __int128)a * b >> 64;
}
TK_YIELDING unsigned long long __brevll(unsigned long long x) { return __builtin_bitreverse64(x); }
TK_YIELDING int __mulhi(int a, int b) { return (long long)a * b >> 32; }
TK_YIELDING long long __mul64hi(long long a, long long b) { return (__int128)a * b >> 64; }
TK_YIELDING int __mul24(int a, int b) { return (a << 8 >> 8) * (b << 8 >> 8); }
TK_YIELDING unsigned __umul24(unsigned a, unsigned b) { return (a & 0xFFFFFF) * (b & 0xFFFFFF); }
TK_YIELDING unsigned __sad(int a, int b, unsigned sum) { return sum + (a > b ? a - b : b - a); }
TK_YIELDING unsigned __usad(unsigned a, unsigned b, unsigned sum) { return sum + (a > b ? a - b : b - a); }
TK_YIELDING unsigned __funnelshift_l(unsigned low, unsigned high, unsigned n) {
  return ((unsigned long long)high << 32 | low) << (n & 31) >> 32;
}
TK_YIELDING unsigned __funnelshift_r(unsigned low, unsigned high, unsigned n) {
  return ((unsigned long long)high << 32 | low) >> (n & 31);
}
TK_YIELDING unsigned __byte_perm(unsigned low, unsigned high, unsigned choices) {
  const unsigned long long bytes = (unsigned long long)high << 32 | low;
  unsigned result = 0;
  for (int i = 0; i < 4; i++) result |= (bytes >> 8 * (choices >> 4 * i & 7) & 0xFF) << 8 * i;
  return result;
}

#define TK_BITS(name, To, From) inline To name(From x) { return __builtin_bit_cast(To, x); }
TK_BITS(__float_as_int, int, float) TK_BITS(__int_as_float, float, int)
TK_BITS(__float_as_uint, unsigned, float) TK_BITS(__uint_as_float, float, unsigned)
TK_BITS(__double_as_longlong, long long, double) TK_BITS(__longlong_as_double, double, long long)
TK_YIELDING int __double2hiint(double x) { return __double_as_longlong(x) >> 32; }
TK_YIELDING int __double2loint(double x) { return __double_as_longlong(x); }
TK_YIELDING double __hiloint2double(int high, int low) { return __longlong_as_double((long long)high << 32 | unsigned(low)); }

// Maths comes from the host's libm, which the process has loaded already. As on a GPU, the plain name gives a
// float when every argument is one.
namespace tk_emulator {
template <class... T> struct floats {};
template <class... T> struct floats<float, T...> : floats<T...> {};
template <> struct floats<> { typedef float type; };
}  // namespace tk_emulator
#define TK_MATHS(name, Wide, Narrow, wide, narrow)                       \
  extern "C" Wide name wide;                                             \
  extern "C" Narrow name##f narrow;                                      \
  template <class... T, class = typename tk_emulator::floats<T...>::type> Narrow name(T... x) { return name##f(x...); }
#define TK_MATHS_1(name) TK_MATHS(name, double, float, (double), (float))
#define TK_MATHS_2(name) TK_MATHS(name, double, float, (double, double), (float, float))
TK_MATHS_1(sqrt) TK_MATHS_1(cbrt) TK_MATHS_1(fabs) TK_MATHS_1(floor) TK_MATHS_1(ceil) TK_MATHS_1(trunc)
TK_MATHS_1(round) TK_MATHS_1(rint) TK_MATHS_1(nearbyint) TK_MATHS_1(exp) TK_MATHS_1(exp2) TK_MATHS_1(exp10)
TK_MATHS_1(expm1) TK_MATHS_1(log) TK_MATHS_1(log2) TK_MATHS_1(log10) TK_MATHS_1(log1p) TK_MATHS_1(sin) TK_MATHS_1(cos)
TK_MATHS_1(tan) TK_MATHS_1(asin) TK_MATHS_1(acos) TK_MATHS_1(atan) TK_MATHS_1(sinh) TK_MATHS_1(cosh) TK_MATHS_1(tanh)
TK_MATHS_1(asinh) TK_MATHS_1(acosh) TK_MATHS_1(atanh) TK_MATHS_1(erf) TK_MATHS_1(erfc) TK_MATHS_1(lgamma)
TK_MATHS_1(tgamma) TK_MATHS_2(pow) TK_MATHS_2(fmod) TK_MATHS_2(remainder) TK_MATHS_2(fmin) TK_MATHS_2(fmax)
TK_MATHS_2(fdim) TK_MATHS_2(atan2) TK_MATHS_2(hypot) TK_MATHS_2(copysign) TK_MATHS_2(nextafter)
TK_MATHS(fma, double, float, (double, double, double), (float, float, float))
TK_MATHS(lround, long, long, (double), (float)) TK_MATHS(llround, long long, long long, (double), (float))
TK_MATHS(lrint, long, long, (double), (float)) TK_MATHS(llrint, long long, long long, (double), (float))
TK_MATHS(ldexp, double, float, (double, int), (float, int)) TK_MATHS(scalbn, double, float, (double, int), (float, int))
TK_MATHS(frexp, double, float, (double, int*), (float, int*))
TK_MATHS(modf, double, float, (double, double*), (float, float*))
TK_MATHS(sincos, void, void, (double, double*, double*), (float, float*, float*))
TK_YIELDING void sincos(float x, float* sine, float* cosine) { sincosf(x, sine, cosine); }

#define TK_DERIVED(name, result)                                                \
  template <class T> auto name(T x) { return decltype(sqrt(x))(result); }       \
  TK_YIELDING float name##f(float x) { return name(x); }
TK_DERIVED(rsqrt, 1 / sqrt(x)) TK_DERIVED(rcbrt, 1 / cbrt(x)) TK_DERIVED(normcdf, erfc(-x * 0.70710678118654752) / 2)
TK_DERIVED(sinpi, sin(x * 3.14159265358979324)) TK_DERIVED(cospi, cos(x * 3.14159265358979324))
TK_YIELDING void sincospif(float x, float* sine, float* cosine) { *sine = sinpif(x), *cosine = cospif(x); }
TK_YIELDING float norm3df(float x, float y, float z) { return sqrtf(x * x + y * y + z * z); }
TK_YIELDING float rnorm3df(float x, float y, float z) { return 1 / norm3df(x, y, z); }

// A GPU's quick forms are less exact than these.
#define __expf expf
#define __exp10f exp10f
#define __logf logf
#define __log2f log2f
#define __log10f log10f
#define __sinf sinf
#define __cosf cosf
#define __tanf tanf
#define __tanhf tanhf
#define __sincosf sincosf
#define __powf powf
#define __fmaf_rn fmaf
#define __fma_rn fma
#define __fsqrt_rn sqrtf
#define __frsqrt_rn rsqrtf
#define fdividef __fdividef
inline float __fdividef(float x, float y) { return x / y; }
TK_YIELDING float __saturatef(float x) { return fminf(fmaxf(x, 0), 1); }
#define TK_NEAREST(letter, T)                                   \
  TK_YIELDING T __##letter##add_rn(T x, T y) { return x + y; }  \
  TK_YIELDING T __##letter##sub_rn(T x, T y) { return x - y; }  \
  TK_YIELDING T __##letter##mul_rn(T x, T y) { return x * y; }  \
  TK_YIELDING T __##letter##div_rn(T x, T y) { return x / y; }  \
  TK_YIELDING T __##letter##rcp_rn(T x) { return 1 / x; }
TK_NEAREST(f, float) TK_NEAREST(d, double)

// A GPU's conversions saturate, and turn NaN into 0.
#define TK_CONVERSION(name, To, rounded)                                                        \
  TK_YIELDING To name(double x) {                                                               \
    constexpr To least = (To)-1 < 0 ? (To)1 << (8 * sizeof(To) - 1) : 0, most = ~least;         \
    return x != x ? 0 : rounded(x) <= least ? least : rounded(x) >= most ? most : (To)rounded(x); \
  }
#define TK_CONVERSIONS(name, To)                                                \
  TK_CONVERSION(name##_rn, To, rint) TK_CONVERSION(name##_rz, To, trunc)        \
  TK_CONVERSION(name##_ru, To, ceil) TK_CONVERSION(name##_rd, To, floor)
TK_CONVERSIONS(__float2int, int) TK_CONVERSIONS(__float2uint, unsigned) TK_CONVERSIONS(__float2ll, long long)
TK_CONVERSIONS(__double2int, int) TK_CONVERSIONS(__double2ll, long long)
TK_YIELDING float __int2float_rn(int x) { return x; }
TK_YIELDING float __uint2float_rn(unsigned x) { return x; }
TK_YIELDING float __ll2float_rn(long long x) { return x; }
TK_YIELDING double __int2double_rn(int x) { return x; }
TK_YIELDING float __double2float_rn(double x) { return x; }

template <class T> constexpr T abs(T x) { return x < 0 ? -x : x + T(0); }
TK_YIELDING long labs(long x) { return abs(x); }
TK_YIELDING long long llabs(long long x) { return abs(x); }
template <class T> bool isnan(T x) { return __builtin_isnan(double(x)); }
template <class T> bool isinf(T x) { return __builtin_isinf(double(x)); }
template <class T> bool isfinite(T x) { return __builtin_isfinite(double(x)); }
template <class T> bool signbit(T x) { return __builtin_signbit(double(x)); }
template <class A, class B> constexpr auto min(A a, B b) -> decltype(a + b) { return b < a || a != a ? b : a; }
template <class A, class B> constexpr auto max(A a, B b) -> decltype(a + b) { return b > a || a != a ? b : a; }
TK_YIELDING unsigned umin(unsigned a, unsigned b) { return min(a, b); }
TK_YIELDING unsigned umax(unsigned a, unsigned b) { return max(a, b); }
