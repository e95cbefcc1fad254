// Kernels shaped like the ones that the OpenMP offload compiler emits. Each computes y = 3 x + 1 or sums x,
// so the grid is all that differs.
#include <toolkit/wave.h>

#ifndef MODE
#define MODE spmd
#endif
#ifndef PAYLOAD_BYTES
#define PAYLOAD_BYTES 8
#endif

typedef unsigned long long u64;
enum class Mode { spmd, no_loop, big_jump_loop, generic, generic_spmd };

// In the generic modes, a block takes one iteration of the outer loop and shares out `inner` of the inner one.
extern "C" __global__ void loop(unsigned* __restrict__ y, const unsigned* __restrict__ x, long long n, int inner) {
  const auto body = [=](long long i) { y[i] = 3 * x[i] + 1; };
  if (Mode::MODE == Mode::no_loop) {
    if (wave::grid_thread() < n) body(wave::grid_thread());
  } else if (Mode::MODE == Mode::big_jump_loop) {
#pragma unroll 1
    for (long long i = wave::grid_thread(); i < n; i += wave::grid_threads()) body(i);
  } else if (Mode::MODE == Mode::spmd) {
    // `distribute` deals chunks to the blocks, and `parallel for` a chunk's iterations to the threads.
#pragma unroll 1
    for (long long first = (long long)blockIdx.x * blockDim.x; first < n; first += wave::grid_threads())
      if (first + threadIdx.x < n) body(first + threadIdx.x);
  } else {
    // In generic mode the last wave holds the main thread, which runs the serial code and hands out the work.
    constexpr bool generic = Mode::MODE == Mode::generic;
    const int workers = generic && blockDim.x > wave::size ? blockDim.x - wave::size : blockDim.x;
    __shared__ long long handed_out;
#pragma unroll 1
    for (long long outer = blockIdx.x; outer * inner < n; outer += gridDim.x) {
      long long first = outer * inner;
      if (generic) {
        if (threadIdx.x == blockDim.x - 1) handed_out = first;
        __syncthreads();
        first = handed_out;
      }
#pragma unroll 1
      for (int j = threadIdx.x; threadIdx.x < workers && j < inner && first + j < n; j += workers) body(first + j);
      __syncthreads();
    }
  }
}

constexpr int WORDS = PAYLOAD_BYTES / 8;
struct Payload { u64 words[WORDS]; };

// Thread 0 gets the block's sum.
template <class Group>
__device__ __forceinline__ void block_sum_by(Payload& sum, Payload* group_sums) {
  for (u64& word : sum.words) word = Group::sum(word);
  if (Group::lane() == 0) group_sums[threadIdx.x / Group::size] = sum;
  __syncthreads();
  if (threadIdx.x >= Group::size) return;
  for (int k = 0; k < WORDS; k++)
    sum.words[k] = Group::sum(threadIdx.x < blockDim.x / Group::size ? group_sums[threadIdx.x].words[k] : 0);
}

__device__ __forceinline__ void block_sum(Payload& sum) {
  __shared__ Payload group_sums[32];
  // The rules narrow short loops to 32 threads, which is half a wave of 64.
  if (blockDim.x % wave::size) block_sum_by<wave::group<32>>(sum, group_sums);
  else block_sum_by<wave::whole>(sum, group_sums);
}

// A cross-team reduction: each team leaves its payload, and the last to finish combines them.
extern "C" __global__ void reduction(Payload* total, const unsigned* __restrict__ x, long long n, Payload* teams,
                                     unsigned* finished) {
  Payload sum = {};
#pragma unroll 1
  for (long long i = wave::grid_thread(); i < n; i += wave::grid_threads())
    for (int k = 0; k < WORDS; k++) sum.words[k] += x[i] >> k;
  block_sum(sum);
  __shared__ bool last;
  if (threadIdx.x == 0) {
    teams[blockIdx.x] = sum;
    __threadfence();
    last = atomicAdd(finished, 1u) == gridDim.x - 1;
  }
  __syncthreads();
  if (!last) return;
  __threadfence();
  sum = {};
  for (long long team = threadIdx.x; team < gridDim.x; team += blockDim.x)
    for (int k = 0; k < WORDS; k++) sum.words[k] += teams[team].words[k];
  block_sum(sum);
  if (threadIdx.x == 0) *total = sum;
}
