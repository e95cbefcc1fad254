// The least that a look-up can do: read a key, read one random place in a table, and write a result.
#include <toolkit/wave.h>

extern "C" __global__ void random_reads(const uint4* __restrict__ table, const unsigned* __restrict__ keys, long long n,
                                        unsigned* __restrict__ values) {
  for (long long i = wave::grid_thread(); i < n; i += wave::grid_threads())
    values[i] = keys[i] + table[__umulhi(keys[i], n)].x;
}
