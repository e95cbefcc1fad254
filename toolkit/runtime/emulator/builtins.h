// The CUDA and HIP names that a kernel expects, defined for the CPU. The scheduler is in emulator.cpp.
#define TK_EMULATOR 1
#define __global__
#define __device__
#define __host__
#define __constant__
#define __shared__ thread_local
#define __forceinline__ inline __attribute__((always_inline))
#define __noinline__ __attribute__((noinline))
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __launch_bounds__(...)

typedef decltype(sizeof(0)) size_t;
constexpr int warpSize = TK_HARDWARE_WAVE_SIZE;

#define TK_VECTORS(name, T)                                                                    \
  struct __align__(2 * sizeof(T)) name##2 { T x, y; };                                         \
  struct name##3 { T x, y, z; };                                                               \
  struct __align__(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; };              \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; }                                   \
  inline name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }                           \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
TK_VECTORS(char, signed char) TK_VECTORS(uchar, unsigned char) TK_VECTORS(short, short)
TK_VECTORS(ushort, unsigned short) TK_VECTORS(int, int) TK_VECTORS(uint, unsigned) TK_VECTORS(longlong, long long)
TK_VECTORS(ulonglong, unsigned long long) TK_VECTORS(float, float) TK_VECTORS(double, double)
typedef uint3 dim3;

extern "C" {
// `const` lets the optimiser hoist these: a lane's place never changes while it runs.
__attribute__((const)) uint3 tk_place(int which);
__attribute__((const)) int tk_thread();
unsigned long long tk_collective(int operation, unsigned long long lanes, unsigned long long value, int source,
                                 int line);
int tk_barrier(int vote, int line);
void tk_yield();
void tk_fail(const char* what);
long long tk_clock_ns();
int printf(const char*, ...);
void* memcpy(void*, const void*, size_t);
void* memset(void*, int, size_t);
}
#define threadIdx tk_place(0)
#define blockIdx tk_place(1)
#define blockDim tk_place(2)
#define gridDim tk_place(3)
#define assert(holds) ((holds) ? (void)0 : tk_fail("assertion failed: " #holds))
#define TK_LINE int line = __builtin_LINE()

namespace tk_emulator {
typedef unsigned long long u64;
enum { SYNC, BALLOT, SHUFFLE, NO_MASK = 4 };

template <class To, class From> To bits_as(From from) { return __builtin_bit_cast(To, from); }
inline int lane() { return tk_thread() % warpSize; }

// The scheduler groups threads in 64s, so a wave of 32 is one half of a group.
inline u64 collective(int operation, u64 lanes, u64 value, int source, int line) {
  const int first = tk_thread() % 64 - lane();
  const u64 result = tk_collective(operation, (lanes & ~0ull >> (64 - warpSize)) << first, value, first + source, line);
  return operation % NO_MASK == BALLOT ? result >> first : result;
}
inline void sync_pair() { tk_collective(SYNC, ~0ull, 0, 0, 0); }

template <class T> T shuffle(int operation, u64 lanes, T value, int offset, int width, int line) {
  static_assert(sizeof(T) <= 8, "a shuffle moves at most 8 bytes");
  u64 word = 0;
  __builtin_memcpy(&word, &value, sizeof(T));
  word = collective(operation, lanes, word, offset < 0 || offset >= width ? lane() : lane() / width * width + offset,
                    line);
  __builtin_memcpy(&value, &word, sizeof(T));
  return value;
}

// An update that changes nothing is how a spin-wait looks, so it lets other lanes run.
template <class T, class Update> T atomic(T* address, Update update) {
  T old, next;
  __atomic_load(address, &old, __ATOMIC_RELAXED);
  do next = update(old);
  while (!__atomic_compare_exchange(address, &old, &next, true, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED));
  if (next == old) tk_yield();
  return old;
}
template <class T> struct same { typedef T type; };

// The arguments lie in the host's memory, outside every buffer, so reading them is not checked.
template <class... A> __attribute__((no_sanitize("kernel-address", "alignment")))
void call(void (*kernel)(A...), void** arguments) {
  struct InOrder { InOrder(void (*kernel)(A...), A... values) { kernel(values...); } };
  InOrder{kernel, *(A*)*arguments++...};
}

// Reaching this makes the loader allocate the thread's __shared__ variables.
thread_local volatile char anchor;
}  // namespace tk_emulator

#define TK_EXPORT extern "C" __attribute__((visibility("default")))
TK_EXPORT __attribute__((no_sanitize("kernel-address"))) void tk_touch_shared() { tk_emulator::anchor = 0; }

inline void __syncthreads(TK_LINE) { tk_barrier(0, line); }
inline int __syncthreads_count(int vote, TK_LINE) { return tk_barrier(vote != 0, line); }
inline int __syncthreads_or(int vote, TK_LINE) { return tk_barrier(vote != 0, line) != 0; }
inline int __syncthreads_and(int vote, TK_LINE) { return tk_barrier(vote == 0, line) == 0; }
inline void __threadfence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
inline void __threadfence_block() { __threadfence(); }
inline void __threadfence_system() { __threadfence(); }
inline void __nanosleep(unsigned) { tk_yield(); }
inline void __trap() { tk_fail("the kernel trapped"); }
inline long long clock64() { return tk_clock_ns(); }
inline int __lane_id() { return tk_emulator::lane(); }
template <class T> T __ldg(const T* address) { return *address; }

inline void __syncwarp(unsigned long long lanes = ~0ull, TK_LINE) {
  tk_emulator::collective(tk_emulator::SYNC, lanes, 0, 0, line);
}
#define TK_VOTE(name, vote, answer)                                                              \
  inline unsigned long long name##_sync(unsigned long long lanes, int p, TK_LINE) {              \
    return tk_emulator::collective(tk_emulator::BALLOT, lanes, vote, 0, line) answer;            \
  }                                                                                              \
  inline unsigned long long name(int p, TK_LINE) {                                               \
    return tk_emulator::collective(tk_emulator::BALLOT + tk_emulator::NO_MASK, ~0ull, vote, 0, line) answer; \
  }
TK_VOTE(__ballot, p != 0, ) TK_VOTE(__any, p != 0, != 0) TK_VOTE(__all, p == 0, == 0)
inline unsigned long long __activemask(TK_LINE) { return __ballot(1, line); }

#define TK_SHUFFLE(name, offset)                                                                            \
  template <class T> T name##_sync(unsigned long long lanes, T value, int n, int width = warpSize, TK_LINE) { \
    return tk_emulator::shuffle(tk_emulator::SHUFFLE, lanes, value, offset, width, line);                   \
  }                                                                                                         \
  template <class T> T name(T value, int n, int width = warpSize, TK_LINE) {                                \
    return tk_emulator::shuffle(tk_emulator::SHUFFLE + tk_emulator::NO_MASK, ~0ull, value, offset, width, line); \
  }
TK_SHUFFLE(__shfl, n & (width - 1)) TK_SHUFFLE(__shfl_xor, __lane_id() % width ^ n)
TK_SHUFFLE(__shfl_up, __lane_id() % width - n) TK_SHUFFLE(__shfl_down, __lane_id() % width + n)

#define TK_ATOMIC(name, next)                                                    \
  template <class T> T name(T* address, typename tk_emulator::same<T>::type v) { \
    return tk_emulator::atomic(address, [=](T old) -> T { return next; });       \
  }
TK_ATOMIC(atomicAdd, old + v) TK_ATOMIC(atomicSub, old - v) TK_ATOMIC(atomicExch, v)
TK_ATOMIC(atomicMin, v < old ? v : old) TK_ATOMIC(atomicMax, v > old ? v : old)
TK_ATOMIC(atomicAnd, old & v) TK_ATOMIC(atomicOr, old | v) TK_ATOMIC(atomicXor, old ^ v)
TK_ATOMIC(atomicInc, old >= v ? 0 : old + 1) TK_ATOMIC(atomicDec, old == 0 || old > v ? v : old - 1)
template <class T>
T atomicCAS(T* address, typename tk_emulator::same<T>::type expected, typename tk_emulator::same<T>::type v) {
  return tk_emulator::atomic(address, [=](T old) { return old == expected ? v : old; });
}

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
#define TK_BITS(name, To, From) inline To name(From x) { return tk_emulator::bits_as<To>(x); }
TK_BITS(__float_as_int, int, float) TK_BITS(__int_as_float, float, int)
TK_BITS(__float_as_uint, unsigned, float) TK_BITS(__uint_as_float, float, unsigned)
TK_BITS(__double_as_longlong, long long, double) TK_BITS(__longlong_as_double, double, long long)

// Maths comes from the host's libm, which the process has loaded already.
#define TK_MATH_1(name) extern "C" double name(double); extern "C" float name##f(float);
#define TK_MATH_2(name) extern "C" double name(double, double); extern "C" float name##f(float, float);
extern "C" double fma(double, double, double);
extern "C" float fmaf(float, float, float);
TK_MATH_1(sqrt) TK_MATH_1(cbrt) TK_MATH_1(fabs) TK_MATH_1(floor) TK_MATH_1(ceil) TK_MATH_1(trunc) TK_MATH_1(round)
TK_MATH_1(rint) TK_MATH_1(exp) TK_MATH_1(exp2) TK_MATH_1(expm1) TK_MATH_1(log) TK_MATH_1(log2) TK_MATH_1(log10)
TK_MATH_1(log1p) TK_MATH_1(sin) TK_MATH_1(cos) TK_MATH_1(tan) TK_MATH_1(asin) TK_MATH_1(acos) TK_MATH_1(atan)
TK_MATH_1(sinh) TK_MATH_1(cosh) TK_MATH_1(tanh) TK_MATH_1(erf) TK_MATH_1(erfc) TK_MATH_2(pow) TK_MATH_2(fmod)
TK_MATH_2(fmin) TK_MATH_2(fmax) TK_MATH_2(atan2) TK_MATH_2(hypot) TK_MATH_2(copysign)
#define __expf expf
#define __logf logf
#define __sinf sinf
#define __cosf cosf
#define __powf powf
#define __fmaf_rn fmaf
inline float __fdividef(float x, float y) { return x / y; }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
template <class T> T rsqrt(T x) { return 1 / sqrt(x); }
template <class T> T abs(T x) { return x < 0 ? -x : x; }
template <class T> bool isnan(T x) { return __builtin_isnan(x); }
template <class T> bool isinf(T x) { return __builtin_isinf(x); }
template <class T> bool isfinite(T x) { return __builtin_isfinite(x); }
template <class A, class B> auto min(A a, B b) -> decltype(a + b) { return b < a || a != a ? b : a; }
template <class A, class B> auto max(A a, B b) -> decltype(a + b) { return b > a || a != a ? b : a; }
