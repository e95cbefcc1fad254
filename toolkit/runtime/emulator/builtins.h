// The CUDA and HIP names that a kernel expects, defined for the CPU. The scheduler is in scheduler.cpp.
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
#define __maxnreg__(...)

typedef decltype(sizeof(0)) size_t;
constexpr int warpSize = TK_HARDWARE_WAVE_SIZE;

#define TK_VECTORS(name, T)                                                                    \
  struct name##1 { T x; };                                                                     \
  struct __align__(2 * sizeof(T)) name##2 { T x, y; };                                         \
  struct name##3 { T x, y, z; };                                                               \
  struct __align__(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; };              \
  constexpr name##2 make_##name##2(T x, T y) { return {x, y}; }                                   \
  constexpr name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }                           \
  constexpr name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
TK_VECTORS(char, signed char) TK_VECTORS(uchar, unsigned char) TK_VECTORS(short, short)
TK_VECTORS(ushort, unsigned short) TK_VECTORS(int, int) TK_VECTORS(uint, unsigned) TK_VECTORS(longlong, long long)
TK_VECTORS(ulonglong, unsigned long long) TK_VECTORS(float, float) TK_VECTORS(double, double)
TK_VECTORS(long, long) TK_VECTORS(ulong, unsigned long)
struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
  constexpr dim3(uint3 shape) : dim3(shape.x, shape.y, shape.z) {}
  constexpr operator uint3() const { return {x, y, z}; }
};

// A place in the user's source. As a default argument, it is that of the call.
struct tk_site { const char* file; int line; };
#define TK_SITE tk_site site = {__builtin_FILE(), __builtin_LINE()}

extern "C" {
// `const` lets the optimiser hoist these: a lane's place never changes while it runs.
__attribute__((const)) uint3 tk_place(int which);
__attribute__((const)) int tk_thread();
unsigned long long tk_collective(int operation, unsigned long long lanes, unsigned long long value, int source,
                                 tk_site site);
int tk_barrier(int vote, tk_site site);
void tk_yield();
void tk_fail(const char* what, TK_SITE);
void tk_require_bounds(unsigned most_threads, ...);
long long tk_clock_ns();
unsigned tk_slot();
int printf(const char*, ...);
void* memcpy(void*, const void*, size_t);
void* memset(void*, int, size_t);
}
inline void* operator new(size_t, void* place) { return place; }
#define threadIdx tk_place(0)
#define blockIdx tk_place(1)
#define blockDim tk_place(2)
#define gridDim tk_place(3)
#define assert(holds) ((holds) ? (void)0 : tk_fail("assertion failed: " #holds))

namespace tk_emulator {
typedef unsigned long long u64;
enum { SYNC, BALLOT, SHUFFLE, NO_MASK = 4 };

template <class To, class From> To bits_as(From from) { return __builtin_bit_cast(To, from); }
inline int lane() { return tk_thread() % warpSize; }

// The scheduler groups threads in 64s, so a wave of 32 is one half of a group.
inline u64 collective(int operation, u64 lanes, u64 value, int source, tk_site site) {
  const int first = tk_thread() % 64 - lane();
  const u64 result = tk_collective(operation, (lanes & ~0ull >> (64 - warpSize)) << first, value, first + source, site);
  return operation % NO_MASK == BALLOT ? result >> first : result;
}
inline void sync_pair() { tk_collective(SYNC, ~0ull, 0, 0, {}); }

template <class T> T shuffle(int operation, u64 lanes, T value, int offset, int width, tk_site site) {
  static_assert(sizeof(T) <= 8, "a shuffle moves at most 8 bytes");
  u64 word = 0;
  __builtin_memcpy(&word, &value, sizeof(T));
  word = collective(operation, lanes, word, offset < 0 || offset >= width ? lane() : lane() / width * width + offset,
                    site);
  __builtin_memcpy(&value, &word, sizeof(T));
  return value;
}

template <class T> __forceinline__ bool same_bits(T a, T b) {
  typedef unsigned _BitInt(8 * sizeof(T)) Bits;
  return bits_as<Bits>(a) == bits_as<Bits>(b);
}

// An update that changes nothing is how a spin-wait looks, so it lets other lanes run.
// It is always inlined, so that a report of it can give the user's line.
template <int ORDER, class T, class Update> __forceinline__ T atomic(T* address, Update update) {
  T old, next;
  __atomic_load(address, &old, __ATOMIC_ACQUIRE);
  do {
    next = update(old);
    if (same_bits(next, old)) return tk_yield(), old;
  } while (!__atomic_compare_exchange(address, &old, &next, true, ORDER, __ATOMIC_ACQUIRE));
  return old;
}
template <class T> struct same { typedef T type; };

// The arguments lie in the host's memory, outside every buffer, so reading them is not checked.
template <class... A> __attribute__((no_sanitize("thread")))
void call(void (*kernel)(A...), void** arguments) {
  struct InOrder { InOrder(void (*kernel)(A...), A... values) { kernel(values...); } };
  InOrder{kernel, *(A*)*arguments++...};
}
}  // namespace tk_emulator

#define TK_EXPORT extern "C" __attribute__((visibility("default")))

inline void __syncthreads(TK_SITE) { tk_barrier(0, site); }
inline int __syncthreads_count(int vote, TK_SITE) { return tk_barrier(vote != 0, site); }
inline int __syncthreads_or(int vote, TK_SITE) { return tk_barrier(vote != 0, site) != 0; }
inline int __syncthreads_and(int vote, TK_SITE) { return tk_barrier(vote == 0, site) == 0; }
inline void __threadfence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
inline void __threadfence_block() { __threadfence(); }
inline void __threadfence_system() { __threadfence(); }
inline void __nanosleep(unsigned) { tk_yield(); }
inline void __trap(TK_SITE) { tk_fail("the kernel trapped", site); }
inline void abort(TK_SITE) { __trap(site); }
inline long clock() { return tk_clock_ns(); }
inline long long wall_clock64() { return tk_clock_ns(); }
inline long long clock64() { return tk_clock_ns(); }
inline int __lane_id() { return tk_emulator::lane(); }

inline void __syncwarp(unsigned long long lanes = ~0ull, TK_SITE) {
  tk_emulator::collective(tk_emulator::SYNC, lanes, 0, 0, site);
}
#define TK_VOTE(name, vote, answer)                                                              \
  inline unsigned long long name##_sync(unsigned long long lanes, int p, TK_SITE) {              \
    return tk_emulator::collective(tk_emulator::BALLOT, lanes, vote, 0, site) answer;            \
  }                                                                                              \
  inline unsigned long long name(int p, TK_SITE) {                                               \
    return tk_emulator::collective(tk_emulator::BALLOT + tk_emulator::NO_MASK, ~0ull, vote, 0, site) answer; \
  }
TK_VOTE(__ballot, p != 0, ) TK_VOTE(__any, p != 0, != 0) TK_VOTE(__all, p == 0, == 0)
inline unsigned long long __activemask(TK_SITE) { return __ballot(1, site); }

#define TK_EMULATED_SHUFFLE(name, offset)                                                                          \
  template <class T> T name##_sync(unsigned long long lanes, T value, int n, int width = warpSize, TK_SITE) { \
    return tk_emulator::shuffle(tk_emulator::SHUFFLE, lanes, value, offset, width, site);                   \
  }                                                                                                         \
  template <class T> T name(T value, int n, int width = warpSize, TK_SITE) {                                \
    return tk_emulator::shuffle(tk_emulator::SHUFFLE + tk_emulator::NO_MASK, ~0ull, value, offset, width, site); \
  }
TK_EMULATED_SHUFFLE(__shfl, n & (width - 1)) TK_EMULATED_SHUFFLE(__shfl_xor, __lane_id() % width ^ n)
TK_EMULATED_SHUFFLE(__shfl_up, __lane_id() % width - n) TK_EMULATED_SHUFFLE(__shfl_down, __lane_id() % width + n)

// Locks are made of exchanges, so those order a thread's earlier accesses even with no fence. Counting does not.
#define TK_ORDERED_ATOMIC(name, order, next)                                                     \
  template <class T> __forceinline__ T name(T* address, typename tk_emulator::same<T>::type v) { \
    return tk_emulator::atomic<order>(address, [=](T old) -> T { return next; });                \
  }
#define TK_ATOMIC(name, next) TK_ORDERED_ATOMIC(name, __ATOMIC_ACQUIRE, next)
TK_ATOMIC(atomicAdd, old + v) TK_ATOMIC(atomicSub, old - v) TK_ORDERED_ATOMIC(atomicExch, __ATOMIC_ACQ_REL, v)
TK_ATOMIC(atomicMin, v < old ? v : old) TK_ATOMIC(atomicMax, v > old ? v : old)
TK_ATOMIC(atomicAnd, old & v) TK_ATOMIC(atomicOr, old | v) TK_ATOMIC(atomicXor, old ^ v)
TK_ATOMIC(atomicInc, old >= v ? 0 : old + 1) TK_ATOMIC(atomicDec, old == 0 || old > v ? v : old - 1)
template <class T> __forceinline__
T atomicCAS(T* address, typename tk_emulator::same<T>::type expected, typename tk_emulator::same<T>::type v) {
  return tk_emulator::atomic<__ATOMIC_ACQ_REL>(address, [=](T old) { return old == expected ? v : old; });
}
