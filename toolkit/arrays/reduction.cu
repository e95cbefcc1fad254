// A sum in one launch. Each block leaves a partial sum, and the last block adds them up in a fixed
// order, so the result does not depend on the order in which blocks ran.
// Macros: ITEM is the element type, and SUM the result type. Blocks are whole waves.
#include <toolkit/wave.h>

#ifndef ITEM
#define ITEM float
#define SUM float
#endif

template <class T>
struct complex_number {
  T real, imaginary;
  __device__ complex_number operator+(complex_number other) const {
    return {real + other.real, imaginary + other.imaginary};
  }
};

typedef SUM Sum;
struct __align__(16) Pack { ITEM items[16 / sizeof(ITEM)]; };

__device__ __forceinline__ Sum pack_sum(const Pack pack) {
  Sum sum = Sum(pack.items[0]);
#pragma unroll
  for (int i = 1; i < int(16 / sizeof(ITEM)); i++) sum = sum + Sum(pack.items[i]);
  return sum;
}

// The first wave gets the block's sum.
__device__ __forceinline__ Sum block_sum(Sum sum) {
  __shared__ Sum wave_sums[1024 / wave::size];
  sum = wave::sum(sum);
  if (wave::lane() == 0) wave_sums[wave::index()] = sum;
  __syncthreads();
  if (wave::index() == 0) sum = wave::sum(wave::lane() < wave::count() ? wave_sums[wave::lane()] : Sum());
  return sum;
}

// A partial sum travels in 64-bit words whose upper half says that it has arrived. One store then carries
// both, which saves the two fences and the atomic that a counter of finished blocks would need.
constexpr int WORDS = sizeof(Sum) / 4;

__device__ __forceinline__ void post(volatile unsigned long long* slot, Sum sum) {
  unsigned words[WORDS];
  memcpy(words, &sum, sizeof sum);
  for (int i = 0; i < WORDS; i++) slot[i] = 1ull << 32 | words[i];
}

__device__ __forceinline__ Sum take(volatile unsigned long long* slot) {
  unsigned words[WORDS];
  for (int i = 0; i < WORDS; i++) {
    unsigned long long word;
    do word = slot[i];
    while (!word);
    words[i] = word;
    slot[i] = 0;
  }
  Sum sum;
  memcpy(&sum, words, sizeof sum);
  return sum;
}

// `partials` has WORDS for each block. They must start at 0, and are left at 0.
extern "C" __global__ void reduce_sum(Sum* total, const ITEM* __restrict__ x, long long n,
                                      unsigned long long* partials) {
  constexpr int PER_PACK = 16 / sizeof(ITEM), IN_FLIGHT = 4;
  const long long thread = wave::grid_thread(), threads = wave::grid_threads();
  const long long unaligned = (-(unsigned long long)x & 15) / sizeof(ITEM), head = unaligned < n ? unaligned : n;
  const long long packs = (n - head) / PER_PACK, tail = head + packs * PER_PACK;
  const Pack* __restrict__ body = (const Pack*)(x + head);

  Sum sum = Sum();
  // A block reads contiguous tiles, so that the loads in flight share memory pages.
  const long long tile = blockDim.x * IN_FLIGHT;
  long long i = blockIdx.x * tile + threadIdx.x;
#pragma unroll 1
  for (; i + tile - blockDim.x < packs; i += threads * IN_FLIGHT) {
    const Pack *const at = body + i, a = at[0], b = at[blockDim.x], c = at[2 * blockDim.x], d = at[3 * blockDim.x];
    sum = sum + ((pack_sum(a) + pack_sum(b)) + (pack_sum(c) + pack_sum(d)));
  }
#pragma unroll
  for (int k = 0; k < IN_FLIGHT - 1; k++)
    if (i + k * blockDim.x < packs) sum = sum + pack_sum(body[i + k * blockDim.x]);
  if (thread < head) sum = sum + Sum(x[thread]);
  if (tail + thread < n) sum = sum + Sum(x[tail + thread]);
  sum = block_sum(sum);

  // Only the last block waits, and for blocks that never do, so no size of grid can hang.
  if (blockIdx.x + 1 < gridDim.x) {
    if (threadIdx.x == 0) post(partials + (long long)blockIdx.x * WORDS, sum);
    return;
  }
  if (gridDim.x > 1) {
    if (threadIdx.x > 0) sum = Sum();
    __syncthreads();
#pragma unroll 1
    for (long long block = threadIdx.x; block < blockIdx.x; block += blockDim.x)
      sum = sum + take(partials + block * WORDS);
    sum = block_sum(sum);
  }
  if (threadIdx.x == 0) *total = sum;
}
