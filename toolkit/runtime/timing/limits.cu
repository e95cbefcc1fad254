// Kernels that do nothing but read, or nothing but multiply and add, to find a device's limits.

// Past the CU's own cache on NVIDIA, which is large enough to matter and keeps nothing from one launch to the next.
__device__ inline uint4 read_pack(const uint4* pack) {
#if defined(TK_EMULATOR) || defined(__HIPCC_RTC__)
  return *pack;
#else
  return __ldcg(pack);
#endif
}

// Each block reads one tile, of PACKS for each thread. With more blocks than tiles, the data is read over and over.
extern "C" __global__ void read_tiles(uint4* data, unsigned tiles, unsigned zero) {
  const uint4* first = data + (long long)(blockIdx.x % tiles) * PACKS * blockDim.x + threadIdx.x;
  unsigned seen = 0;
#pragma unroll
  for (int i = 0; i < PACKS; i++) {
    const uint4 pack = read_pack(first + i * blockDim.x);
    seen |= pack.x | pack.y | pack.z | pack.w;
  }
  if (seen & zero) data->x = 0;
}

// Each thread does STEPS multiply-adds a round, in chains that do not wait for each other. Chips differ in which of the
// two forms they can issue in pairs.
template <class Real, bool ACCUMULATES> __global__ void multiply_add(Real* never, int rounds) {
  constexpr int CHAINS = 16;
  Real sums[CHAINS], factors[4], total = 0;
#pragma unroll
  for (int k = 0; k < CHAINS; k++) sums[k] = Real(threadIdx.x + k);
#pragma unroll
  for (int k = 0; k < 4; k++) factors[k] = 1 / Real(threadIdx.x + k + 2);
#pragma unroll 1
  for (int round = 0; round < rounds; round++) {
#pragma unroll
    for (int step = 0; step < STEPS; step++) {
      Real& sum = sums[step % CHAINS];
      sum = ACCUMULATES ? fma(factors[step % 2], factors[2 + step % 2], sum) : fma(sum, factors[0], factors[1]);
    }
  }
#pragma unroll
  for (int k = 0; k < CHAINS; k++) total += sums[k];
  if (total < 0) *never = total;
}
