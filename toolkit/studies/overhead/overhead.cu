// Every thread is a worker that adds Fibonacci numbers to one total. SHARING says how.
#include <toolkit/wave.h>
#include <toolkit/trace.h>

#ifndef SHARING
#define SHARING atomic_per_iteration
#endif
enum class Sharing { none, atomic_per_worker, atomic_per_wave, atomic_per_iteration, spin_lock, queue_lock };
constexpr Sharing sharing = Sharing::SHARING;

// Lighter than __threadfence, which is sequentially consistent and would be most of a hand-over.
#ifdef __CUDA_ARCH__
__device__ __forceinline__ unsigned load_acquire(const unsigned* address) {
  unsigned value;
  asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(value) : "l"(address) : "memory");
  return value;
}
__device__ __forceinline__ void store_release(unsigned* address, unsigned value) {
  asm volatile("st.release.gpu.u32 [%0], %1;" ::"l"(address), "r"(value) : "memory");
}
#elif defined(__HIPCC_RTC__)
// The scope is the GPU's, as above. A bare __atomic_* has the whole system's, which makes a hand-over slower.
__device__ __forceinline__ unsigned load_acquire(const unsigned* address) {
  return __hip_atomic_load(address, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_AGENT);
}
__device__ __forceinline__ void store_release(unsigned* address, unsigned value) {
  __hip_atomic_store(address, value, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_AGENT);
}
#else
__device__ __forceinline__ unsigned load_acquire(const unsigned* address) {
  __nanosleep(0);
  return __atomic_load_n(address, __ATOMIC_ACQUIRE);
}
__device__ __forceinline__ void store_release(unsigned* address, unsigned value) {
  __atomic_store_n(address, value, __ATOMIC_RELEASE);
}
#endif

// With the spin lock, all waiters hammer one word, and the release queues behind them. With the queue lock,
// each takes a ticket and watches a cache line of its own. `lock` is a line for that word, then `lines` more.
__device__ __forceinline__ void add_under_lock(volatile u64* total, u64 value, unsigned* lock, unsigned lines,
                                               trace::Recorder& recorder) {
  const auto line = [=](unsigned ticket) { return lock + 32 * (1 + (ticket & (lines - 1))); };
  unsigned ticket = 0;
  {
    trace::Region waiting(recorder, trace::wait);
    if (sharing == Sharing::spin_lock) {
      while (atomicCAS(lock, 0u, 1u)) {}
      __threadfence();
    } else {
      ticket = atomicAdd(lock, 1u);
      while (load_acquire(line(ticket)) != ticket) {}
    }
  }
  {
    trace::Region holding(recorder, trace::lock_held);
    *total = *total + value;
  }
  if (sharing == Sharing::spin_lock) store_release(lock, 0);
  else store_release(line(ticket + 1), ticket + 1);
}

// A block is one wave. Iterations go round the waves before the lanes, so that every wave contends.
extern "C" __global__ void overhead(u64* totals, unsigned lines, unsigned* lock, u64* trace_buffer, int n,
                                    long long iterations) {
  trace::Recorder recorder(trace_buffer, blockIdx.x, wave::lane() == 0);
  trace::Region life(recorder, trace::worker);
  u64 own = 0;
  // Lanes leave the recursion at different times. Where NVIDIA's compiler can prove that a loop is the same for
  // all lanes, it assumes that they have met again and drops the sync, and on an H100 they have not. A zero that
  // each lane reads from the lock's padding hides that proof.
  for (long long first = blockIdx.x + lock[1 + wave::lane() % 31]; first < iterations; first += wave::grid_threads()) {
    const long long iteration = first + (long long)wave::lane() * gridDim.x;
    const bool active = iteration < iterations;
    u64 value = 0;
    {
      trace::Region working(recorder, trace::task);
      if (active) value = fib(draw(n, iteration));
      wave::sync();
    }
    if (sharing == Sharing::atomic_per_iteration) {
      // The address is hidden from the compiler, which would otherwise aggregate over the wave by itself.
      if (active) atomicAdd(totals + (iteration >> 62), value);
    } else if (sharing == Sharing::atomic_per_wave) {
      value = wave::sum(value);
      if (wave::lane() == 0) atomicAdd(totals, value);
    } else if (sharing == Sharing::spin_lock || sharing == Sharing::queue_lock) {
      // Lanes in lockstep would hang on a lock that one of them holds, so lane 0 takes it for the whole wave.
      value = wave::sum(value);
      if (wave::lane() == 0) add_under_lock(totals, value, lock, lines, recorder);
      wave::sync();
    } else {
      own += value;
    }
  }
  if (sharing == Sharing::none) totals[wave::grid_thread()] = own;
  if (sharing == Sharing::atomic_per_worker && own) atomicAdd(totals + (wave::grid_thread() >> 62), own);
}
