// A 5 x 5 blur of a grey image, as a complete program: hipcc blur.hip && ./a.out
#include <hip/hip_runtime.h>

#include <cmath>
#include <cstdint>
#include <cstdio>
#include <vector>

// A block is TILE threads wide and ROWS high, and blurs a square of TILE x TILE pixels.
#ifndef TILE
#define TILE 16
#endif
#ifndef ROWS
#define ROWS 4
#endif

constexpr int RADIUS = 2, SIDE = 2 * RADIUS + 1;
__constant__ float weights[SIDE][SIDE];

__device__ int clamped(int place, int length) { return min(max(place, 0), length - 1); }

__global__ void blur(float* __restrict__ out, const float* __restrict__ in, int2 shape) {
  constexpr int PADDED = TILE + 2 * RADIUS;
  __shared__ float tile[PADDED][PADDED];
  const int left = blockIdx.x * TILE, top = blockIdx.y * TILE;

  for (int y = threadIdx.y; y < PADDED; y += ROWS) {
    const int64_t row = clamped(top + y - RADIUS, shape.y);
    for (int x = threadIdx.x; x < PADDED; x += TILE) tile[y][x] = in[row * shape.x + clamped(left + x - RADIUS, shape.x)];
  }
  __syncthreads();

  const int x = threadIdx.x;
  for (int y = threadIdx.y; y < TILE; y += ROWS) {
    float sum = 0;
    for (int i = 0; i < SIDE; i++)
      for (int j = 0; j < SIDE; j++) sum += weights[i][j] * tile[y + i][x + j];
    if (left + x < shape.x && top + y < shape.y) out[int64_t(top + y) * shape.x + left + x] = sum;
  }
}

#define CHECK(call)                                                       \
  if (const hipError_t error = (call); error != hipSuccess) {             \
    std::fprintf(stderr, "%s: %s\n", #call, hipGetErrorString(error));    \
    return 1;                                                             \
  }

int main() {
  const int2 shape = make_int2(4000, 3000);
  std::vector<float> image(size_t(shape.x) * shape.y, 1.0f), box(SIDE * SIDE, 1.0f / (SIDE * SIDE));
  const size_t bytes = image.size() * sizeof(float);

  float *in, *out;
  CHECK(hipMalloc(&in, bytes));
  CHECK(hipMalloc(&out, bytes));
  CHECK(hipMemcpy(in, image.data(), bytes, hipMemcpyHostToDevice));
  CHECK(hipMemcpyToSymbol(HIP_SYMBOL(weights), box.data(), box.size() * sizeof(float)));

  const dim3 grid((shape.x + TILE - 1) / TILE, (shape.y + TILE - 1) / TILE);
  blur<<<grid, dim3(TILE, ROWS)>>>(out, in, shape);
  CHECK(hipMemcpy(image.data(), out, bytes, hipMemcpyDeviceToHost));

  std::printf("a flat image stays flat: %s\n", std::fabs(image[0] - 1) < 1e-5f ? "yes" : "no");
  return 0;
}
