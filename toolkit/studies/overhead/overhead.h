// The work of the parallel-overhead study, which the host program and the GPU kernel share.
typedef unsigned long long u64;

__device__ __noinline__ long long fib(int k) { return k < 2 ? k : fib(k - 1) + fib(k - 2); }

// One of the five integers around n. It is a hash of the iteration, so that the total can be checked exactly.
__device__ __forceinline__ int draw(int n, u64 iteration) {
  const u64 mixed = (iteration + 1) * 0x9E3779B97F4A7C15ull;
  return n - 2 + unsigned((mixed ^ mixed >> 31) * 0xD6E8FEB86659FD93ull >> 32) % 5;
}
