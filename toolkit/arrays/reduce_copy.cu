// RCCL's reduce-copy: combine the sources element by element, and write the result to every destination.
// Bytes in flight are blocks x threads x UNROLL x 16, which is what the unroll factor trades for registers.
#include <toolkit/wave.h>

struct op_sum { template <class T> static __device__ T apply(T a, T b) { return a + b; } };
// As in NumPy, a NaN wins.
struct op_min { template <class T> static __device__ T apply(T a, T b) { return a < b || a != a ? a : b; } };
struct op_max { template <class T> static __device__ T apply(T a, T b) { return a > b || a != a ? a : b; } };

template <class T, int N> struct __align__(sizeof(T) * N) Pack { T items[N]; };

// What is left to do, and which wave takes the next hunk.
struct Progress { long long done, n, first_wave; };

// One pass over whole hunks: U packs of N items for each lane of a wave. With U = 1 it also takes the last,
// partial hunk.
template <int U, int N, class Op, int SOURCES, class T, int ARRAYS>
__device__ __forceinline__ void pass(T* const (&arrays)[ARRAYS], Progress& progress) {
  typedef Pack<T, N> P;
  constexpr int HUNK = U * wave::size;
  const long long left = (progress.n - progress.done) / N, packs = U == 1 ? left : left / HUNK * HUNK;
  if (packs == 0) return;
  const long long waves = (long long)gridDim.x * wave::count();
  long long mine = (long long)blockIdx.x * wave::count() + wave::index() - progress.first_wave;
  if (mine < 0) mine += waves;
#pragma unroll 1
  for (long long at = mine * HUNK + wave::lane(); at < packs; at += waves * HUNK) {
    P combined[U], loaded[U];
#pragma unroll
    for (int s = 0; s < SOURCES; s++) {
#pragma unroll
      for (int u = 0; u < U; u++) loaded[u] = ((const P*)(arrays[s] + progress.done))[at + u * wave::size];
#pragma unroll
      for (int u = 0; u < U; u++) {
#pragma unroll
        for (int i = 0; i < N; i++)
          combined[u].items[i] = s ? Op::apply(combined[u].items[i], loaded[u].items[i]) : loaded[u].items[i];
      }
    }
#pragma unroll
    for (int d = SOURCES; d < ARRAYS; d++) {
#pragma unroll
      for (int u = 0; u < U; u++) ((P*)(arrays[d] + progress.done))[at + u * wave::size] = combined[u];
    }
  }
  progress.done += packs * N;
  // The wave next in turn goes first in the following pass. The division is slow, so it waits to be needed.
  if (progress.done < progress.n) progress.first_wave = (progress.first_wave + (packs + HUNK - 1) / HUNK) % waves;
}

// The sources come first. Blocks are whole waves.
template <int UNROLL, class Op, int SOURCES, class T, class... Pointers>
__global__ void reduce_copy(long long n, Pointers... pointers) {
  T* const arrays[] = {const_cast<T*>(pointers)...};
  constexpr int N = 16 / sizeof(T);
  Progress progress{0, n, 0};
  if (((unsigned long long)pointers | ...) % 16 == 0) {
    pass<sizeof...(Pointers) == 2 ? 2 * UNROLL : UNROLL, N, Op, SOURCES>(arrays, progress);
    pass<1, N, Op, SOURCES>(arrays, progress);
  }
  pass<UNROLL * N / 2, 1, Op, SOURCES>(arrays, progress);
  pass<1, 1, Op, SOURCES>(arrays, progress);
}
