// Counts how often each byte occurs, as a complete program: hipcc histogram.hip && ./a.out
// Its launch was chosen for a small GPU. docs/tutorial.md finds a better one.
#include <hip/hip_runtime.h>

#include <cstdint>
#include <cstdio>
#include <vector>

// A block keeps several copies of its counts, so that fewer threads add to the same one.
#ifndef COPIES
#define COPIES 1
#endif

constexpr int BINS = 256;

__global__ void histogram(unsigned* counts, const uint8_t* bytes, int64_t n) {
  __shared__ unsigned local[BINS * COPIES];
  for (int i = threadIdx.x; i < BINS * COPIES; i += blockDim.x) local[i] = 0;
  __syncthreads();

  const int copy = threadIdx.x % COPIES;
  const int64_t first = int64_t(blockIdx.x) * blockDim.x + threadIdx.x, stride = int64_t(gridDim.x) * blockDim.x;
  for (int64_t i = first; i < n; i += stride) atomicAdd(&local[bytes[i] * COPIES + copy], 1u);
  __syncthreads();

  for (int bin = threadIdx.x; bin < BINS; bin += blockDim.x) {
    unsigned sum = 0;
    for (int i = 0; i < COPIES; i++) sum += local[bin * COPIES + i];
    atomicAdd(&counts[bin], sum);
  }
}

#define CHECK(call)                                                       \
  if (const hipError_t error = (call); error != hipSuccess) {             \
    std::fprintf(stderr, "%s: %s\n", #call, hipGetErrorString(error));    \
    return 1;                                                             \
  }

int main() {
  const int64_t n = 1 << 26;
  std::vector<uint8_t> input(n);
  for (int64_t i = 0; i < n; i++) input[i] = i % BINS;

  uint8_t* bytes;
  unsigned* counts;
  CHECK(hipMalloc(&bytes, n));
  CHECK(hipMalloc(&counts, BINS * sizeof(unsigned)));
  CHECK(hipMemcpy(bytes, input.data(), n, hipMemcpyHostToDevice));
  CHECK(hipMemset(counts, 0, BINS * sizeof(unsigned)));

  histogram<<<16, 256>>>(counts, bytes, n);

  std::vector<unsigned> found(BINS);
  CHECK(hipMemcpy(found.data(), counts, BINS * sizeof(unsigned), hipMemcpyDeviceToHost));
  std::printf("every byte is as common: %s\n", found == std::vector<unsigned>(BINS, n / BINS) ? "yes" : "no");
  return 0;
}
