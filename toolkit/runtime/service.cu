// The engine's own kernels: they reset and compare arrays, and keep timing clear of the host.
#include <toolkit/trace.h>
#include <toolkit/wave.h>

typedef unsigned long long u64;

// Marked as first to evict, so that the saved copy does not push the kernel's own data out of a warm cache.
__device__ inline uint4 read_once(const uint4* pack) {
#if defined(TK_EMULATOR)
  return *pack;
#elif defined(__HIPCC_RTC__)
  typedef unsigned words __attribute__((ext_vector_type(4)));
  const words w = __builtin_nontemporal_load((const words*)pack);
  return make_uint4(w.x, w.y, w.z, w.w);
#else
  return __ldcs(pack);
#endif
}

// Copies `source` to `data`, or fills `data` with the byte `fill` if that is not negative.
extern "C" __global__ void reset(unsigned char* data, long long bytes, const unsigned char* source, int fill) {
  const unsigned word = fill * 0x01010101u;
  const long long packs = bytes / 16;
  for (long long i = wave::grid_thread(); i < packs; i += wave::grid_threads()) {
    if (fill < 0) ((uint4*)data)[i] = read_once((const uint4*)source + i);
    else ((uint4*)data)[i] = make_uint4(word, word, word, word);
  }
  for (long long i = packs * 16 + wave::grid_thread(); i < bytes; i += wave::grid_threads())
    data[i] = fill < 0 ? source[i] : fill;
}

// Paints the bands on either side of an array, or counts the bytes in them that have changed since.
extern "C" __global__ void guard(unsigned char* whole, long long data_bytes, int band_bytes, int paint, u64* changed) {
  for (long long i = wave::grid_thread(); i < 2 * band_bytes; i += wave::grid_threads()) {
    unsigned char& byte = whole[i < band_bytes ? i : i + data_bytes];
    const unsigned char pattern = 0xA5 ^ (i & 3) << 3;
    if (paint) byte = pattern;
    else if (byte != pattern) atomicAdd(changed, 1ull);
  }
}

__device__ inline double number(unsigned short half) {
  const int exponent = half >> 10 & 31, fraction = half & 1023;
  if (exponent == 31) return __uint_as_float((half & 0x8000u) << 16 | 0x7F800000u | fraction);
  const double magnitude = (exponent ? 1024 + fraction : 2 * fraction) * double(1 << exponent) / (1 << 25);
  return half >> 15 ? -magnitude : magnitude;
}
__device__ inline double number(unsigned bits) { return __uint_as_float(bits); }
__device__ inline double number(u64 bits) { return __longlong_as_double(bits); }
__device__ inline double number(unsigned char bits) { return bits; }

enum Kind { EXACT, FLOAT, BFLOAT16 };

// `allow_nan` lets a NaN match an expected NaN. The poison, which has every bit set, never does.
struct Rule { int kind, allow_nan; double rtol, atol; };

template <class Bits> __device__ __forceinline__ bool matches(Bits got, Bits want, Rule rule) {
  if (rule.kind == EXACT) return got == want;
  const bool is_bfloat16 = sizeof(Bits) == 2 && rule.kind == BFLOAT16;
  const double x = is_bfloat16 ? number(unsigned(got) << 16) : number(got);
  const double y = is_bfloat16 ? number(unsigned(want) << 16) : number(want);
  if (y != y) return rule.allow_nan && x != x && got != Bits(~Bits(0));
  return got == want || (y - y == 0 && fabs(x - y) <= rule.atol + rule.rtol * fabs(y));
}

// Each element has `length` numbers to compare, which need not be aligned unless they are all that it has.
template <class Bits>
__device__ void compare_as(const char* got, const char* want, long long n, int item_bytes, int length, Rule rule,
                           u64* result) {
  u64 wrong = 0, last = 0;
  if (item_bytes == sizeof(Bits)) {
#pragma unroll 4
    for (long long i = wave::grid_thread(); i < n; i += wave::grid_threads())
      if (!matches(((const Bits*)got)[i], ((const Bits*)want)[i], rule)) wrong++, last = i;
  } else {
    for (long long i = wave::grid_thread(); i < n; i += wave::grid_threads()) {
      bool same = true;
      for (int k = 0; k < length; k++) {
        Bits a, b;
        memcpy(&a, got + i * item_bytes + k * sizeof(Bits), sizeof(Bits));
        memcpy(&b, want + i * item_bytes + k * sizeof(Bits), sizeof(Bits));
        same &= matches(a, b, rule);
      }
      if (!same) wrong++, last = i;
    }
  }
  if (wrong) {
    atomicAdd(result, wrong);
    atomicMax(result + 1, last);
  }
}

// Adds the number of differing elements to result[0], and puts the index of one in result[1].
extern "C" __global__ void compare(const char* got, const char* want, long long n, int item_bytes, int offset,
                                   int length, int number_bytes, int kind, int allow_nan, double rtol, double atol,
                                   u64* result) {
#define COMPARE_AS(Bits)            \
  if (number_bytes == sizeof(Bits)) \
  compare_as<Bits>(got + offset, want + offset, n, item_bytes, length, {kind, allow_nan, rtol, atol}, result)
  COMPARE_AS(unsigned char);
  COMPARE_AS(unsigned short);
  COMPARE_AS(unsigned);
  COMPARE_AS(u64);
}

// Reads an array and changes nothing, to evict the caches or to fill them. A write would leave dirty lines for
// the timed kernel to write back. Each pass reads a pack from another block, and so probably another CU.
extern "C" __global__ void read_through(uint4* data, long long packs, int passes, unsigned zero) {
  unsigned seen = 0;
  for (int pass = 0; pass < passes; pass++) {
    const long long block = (blockIdx.x + pass * 33) % gridDim.x;
    for (long long i = block * blockDim.x + threadIdx.x; i < packs; i += wave::grid_threads()) {
      const uint4 pack = data[i];
      seen |= pack.x | pack.y | pack.z | pack.w;
    }
  }
  if (seen & zero) data->x = 0;
}

// Says in flags[2] that it has begun, and holds the stream until the host writes `ticket` to flags[0]. It gives up
// after a number of polls, not of cycles, since RDNA 3's cycle counter wraps within a millisecond.
extern "C" __global__ void gate(volatile unsigned* flags, int most_polls, unsigned ticket) {
  flags[2] = ticket;
  __threadfence_system();
  for (int poll = 0; poll < most_polls; poll++)
    if (flags[0] == ticket) return;
  flags[1] = ticket;
}

// One thread reads the clock for `ticks`, and adds up its jumps: that is when the GPU ran another process's work.
// It writes the ticks that passed, those that were lost, and the longest stretch with no jump.
extern "C" __global__ void watch_clock(u64* result, u64 ticks, u64 least_jump_ticks) {
  const u64 start = trace::now();
  u64 last = start, lost = 0, resumed = start, longest = 0;
  for (int poll = 0; poll < 1 << 25 && last - start < ticks; poll++) {
    const u64 now = trace::now();
    if (now - last >= least_jump_ticks) {
      lost += now - last;
      resumed = now;
    }
    if (now - resumed > longest) longest = now - resumed;
    last = now;
  }
  result[0] = last - start;
  result[1] = lost;
  result[2] = longest;
}

extern "C" __global__ void empty() {}
