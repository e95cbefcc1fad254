// Waves of 32 or 64 lanes on every back end. The dispatch defines TK_WAVE_SIZE, the size that the kernel
// sees, and TK_HARDWARE_WAVE_SIZE. docs/waves.md describes the interface.
namespace wave {

typedef unsigned long long mask_t;
constexpr int size = TK_WAVE_SIZE;

namespace detail {

constexpr int hardware_size = TK_HARDWARE_WAVE_SIZE;
constexpr bool paired = size > hardware_size;

__device__ __forceinline__ int thread() {
  return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
}

// Masks and lanes here are the hardware's.
#if defined(__HIPCC_RTC__) || defined(__HIP__)
__device__ __forceinline__ mask_t ballot(mask_t lanes, bool vote) { return __ballot(vote) & lanes; }
__device__ __forceinline__ unsigned shuffle(mask_t, unsigned word, int lane) {
  return __shfl(word, lane, hardware_size);
}
__device__ __forceinline__ void sync(mask_t) {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}
#else
__device__ __forceinline__ mask_t ballot(mask_t lanes, bool vote) { return __ballot_sync(lanes, vote) & lanes; }
__device__ __forceinline__ unsigned shuffle(mask_t lanes, unsigned word, int lane) {
  return __shfl_sync(lanes, word, lane);
}
__device__ __forceinline__ void sync(mask_t lanes) { __syncwarp(lanes); }
#endif

__device__ __forceinline__ void sync_64(mask_t lanes) {
#if TK_WAVE_SIZE <= TK_HARDWARE_WAVE_SIZE
  sync(lanes);
#elif defined(TK_EMULATOR)
  tk_emulator::sync_pair();
#else
  // Literal barrier numbers: given a register, the assembler reserves all 16, which costs residency.
#define TK_PAIR_BARRIER(n) case n - 1: asm volatile("barrier.sync " #n ", 64;" ::: "memory"); break;
  switch (thread() / 64) {
    TK_PAIR_BARRIER(1) TK_PAIR_BARRIER(2) TK_PAIR_BARRIER(3) TK_PAIR_BARRIER(4)
    TK_PAIR_BARRIER(5) TK_PAIR_BARRIER(6) TK_PAIR_BARRIER(7) TK_PAIR_BARRIER(8)
  }
#undef TK_PAIR_BARRIER
#endif
}

// Two warps share no registers, and RDNA's permute instruction stays within each half of a wave64.
template <int = 0>
__device__ __forceinline__ unsigned shuffle_through_lds(mask_t lanes, unsigned word, int lane) {
  __shared__ unsigned words[paired ? 512 : 1024];
  words[thread()] = word;
  sync_64(lanes);
  word = words[thread() / 64 * 64 + lane];
  sync_64(lanes);
  return word;
}

struct add {
  template <class T> __device__ T operator()(T a, T b) const { return a + b; }
};

}  // namespace detail

// N adjacent lanes of a wave. Lanes and masks count from the group's first lane. Every lane in `members`
// must make the same call. NVIDIA runs one call for each distinct mask in a warp, so small groups are slow there.
template <int N>
struct group {
  static_assert(N >= 1 && N <= wave::size && (N & (N - 1)) == 0, "a group is a power of two, up to wave::size");
  static constexpr int size = N;
  static constexpr mask_t all = ~0ull >> (64 - N);

  static __device__ __forceinline__ int lane() { return detail::thread() & (N - 1); }

  static __device__ __forceinline__ void sync(mask_t members = all) {
    if constexpr (N == 64) detail::sync_64(members);
    else if constexpr (N > 1) detail::sync(members << first());
  }

  static __device__ __forceinline__ mask_t ballot(bool vote, mask_t members = all) {
    if constexpr (N == 1) {
      return vote;
    } else if constexpr (N > detail::hardware_size) {
      const mask_t near = group<32>::ballot(vote), far = shuffle(unsigned(near), lane() ^ 32);
      return (lane() < 32 ? far << 32 | near : near << 32 | far) & members;
    } else {
      return detail::ballot(members << first(), vote) >> first();
    }
  }

  // The value held by lane `source`, modulo N.
  template <class T>
  static __device__ __forceinline__ T shuffle(T value, int source, mask_t members = all) {
    if constexpr (N > 1) {
      unsigned words[(sizeof(T) + 3) / 4] = {};
      memcpy(words, &value, sizeof(T));
      source &= N - 1;
      for (unsigned& word : words) {
        if constexpr (N == 64 && TK_SHUFFLE_THROUGH_LDS) word = detail::shuffle_through_lds(members, word, source);
        else word = detail::shuffle(members << first(), word, first() + source);
      }
      memcpy(&value, words, sizeof(T));
    }
    return value;
  }

  // Every lane gets the result. `combine` must be commutative.
  template <class T, class Combine>
  static __device__ __forceinline__ T reduce(T value, Combine combine) {
    if constexpr (N == 64) {
      value = group<32>::reduce(value, combine);  // only the last step crosses between the halves
      value = combine(value, shuffle(value, lane() ^ 32));
    } else {
#pragma unroll
      for (int distance = N / 2; distance > 0; distance /= 2) value = combine(value, shuffle(value, lane() ^ distance));
    }
    return value;
  }

  template <class T>
  static __device__ __forceinline__ T sum(T value) { return reduce(value, detail::add()); }

  // The sum over lanes up to and including this one.
  template <class T>
  static __device__ __forceinline__ T scan(T value) {
#pragma unroll
    for (int distance = 1; distance < N; distance *= 2) {
      const T earlier = shuffle(value, lane() - distance);
      if (lane() >= distance) value = earlier + value;
    }
    return value;
  }

 private:
  static __device__ __forceinline__ int first() { return detail::thread() & (detail::hardware_size - 1) & ~(N - 1); }
};

typedef group<size> whole;
constexpr mask_t all = whole::all;

__device__ __forceinline__ int lane() { return whole::lane(); }
__device__ __forceinline__ int index() { return detail::thread() / size; }
__device__ __forceinline__ int count() { return (blockDim.x * blockDim.y * blockDim.z + size - 1) / size; }
__device__ __forceinline__ void sync(mask_t members = all) { whole::sync(members); }
__device__ __forceinline__ mask_t ballot(bool vote, mask_t members = all) { return whole::ballot(vote, members); }
template <class T>
__device__ __forceinline__ T shuffle(T value, int source, mask_t members = all) {
  return whole::shuffle(value, source, members);
}
template <class T, class Combine>
__device__ __forceinline__ T reduce(T value, Combine combine) { return whole::reduce(value, combine); }
template <class T> __device__ __forceinline__ T sum(T value) { return whole::sum(value); }
template <class T> __device__ __forceinline__ T scan(T value) { return whole::scan(value); }

// This thread's place in a one-dimensional grid, and that grid's size, in 64 bits.
__device__ __forceinline__ long long grid_thread() { return (long long)blockIdx.x * blockDim.x + threadIdx.x; }
__device__ __forceinline__ long long grid_threads() { return (long long)gridDim.x * blockDim.x; }

}  // namespace wave
