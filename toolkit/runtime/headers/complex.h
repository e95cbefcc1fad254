// The complex numbers of cuComplex.h and hip_complex.h, in both spellings, and the FFT libraries' names for them.
#ifdef __HIPCC_RTC__
#define TK_SPELLINGS(define) define(cu)
#else
#define TK_SPELLINGS(define) define(cu) define(hip)
#endif

#define TK_COMPLEX(prefix, Width, T, f)                                                                       \
  typedef T##2 prefix##Width##Complex;                                                                        \
  TK_FALLBACK T##2 make_##prefix##Width##Complex(T real, T imaginary) { return make_##T##2(real, imaginary); } \
  TK_FALLBACK T prefix##Creal##f(T##2 a) { return a.x; }                                                      \
  TK_FALLBACK T prefix##Cimag##f(T##2 a) { return a.y; }                                                      \
  TK_FALLBACK T prefix##Cabs##f(T##2 a) { return hypot(T(a.x), T(a.y)); }                                     \
  TK_FALLBACK T##2 prefix##Conj##f(T##2 a) { return make_##T##2(a.x, -a.y); }                                 \
  TK_FALLBACK T##2 prefix##Cadd##f(T##2 a, T##2 b) { return make_##T##2(a.x + b.x, a.y + b.y); }              \
  TK_FALLBACK T##2 prefix##Csub##f(T##2 a, T##2 b) { return make_##T##2(a.x - b.x, a.y - b.y); }              \
  TK_FALLBACK T##2 prefix##Cmul##f(T##2 a, T##2 b) {                                                          \
    return make_##T##2(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x);                                         \
  }                                                                                                           \
  TK_FALLBACK T##2 prefix##Cdiv##f(T##2 a, T##2 b) {                                                          \
    const T##2 product = prefix##Cmul##f(a, prefix##Conj##f(b));                                              \
    const T norm = b.x * b.x + b.y * b.y;                                                                     \
    return make_##T##2(product.x / norm, product.y / norm);                                                   \
  }
#define TK_BOTH_WIDTHS(prefix)                                                 \
  TK_COMPLEX(prefix, Float, float, f) TK_COMPLEX(prefix, Double, double, )     \
  typedef float2 prefix##Complex;                                              \
  TK_FALLBACK float2 make_##prefix##Complex(float real, float imaginary) { return make_float2(real, imaginary); }
TK_SPELLINGS(TK_BOTH_WIDTHS)

typedef float cufftReal, hipfftReal;
typedef double cufftDoubleReal, hipfftDoubleReal;
typedef float2 cufftComplex, hipfftComplex;
typedef double2 cufftDoubleComplex, hipfftDoubleComplex;
