// Regions per worker, for tk.trace. TRACE is 0 (off: no code is left), 1 (every region) or 2 (samples).
// A worker owns one row of the buffer: a count, then TRACE_CAPACITY records. docs/studies.md gives the layout.
#ifndef TRACE
#define TRACE 0
#endif
#ifndef TRACE_CAPACITY
#define TRACE_CAPACITY 256
#endif
#ifndef TRACE_PERIOD
#define TRACE_PERIOD 10000
#endif

#ifndef TK_HOST  // where clock.h is put before this
#include <toolkit/clock.h>
#endif

namespace trace {

typedef unsigned long long u64;
enum { task = 1, wait = 2, lock_held = 3, worker = 4 };  // 5 to 15 are free

__device__ __forceinline__ u64 now() { return tk_now(); }

struct Recorder {
  u64* row;  // null in a thread that does not record
  u64 count = 0, next_sample = 0;
  unsigned path = 0;  // the open regions, four bits each, up to six deep

  __device__ Recorder(u64* buffer, long long index, bool records = true)
      : row(TRACE && records ? buffer + index * 2 * (TRACE_CAPACITY + 1) : nullptr) {
    // Workers sample out of step, or a region that they all pass together would be always or never seen.
    if (TRACE == 2) next_sample = now() + index * 2654435761ull % TRACE_PERIOD;
  }
  __device__ ~Recorder() {
    if (TRACE && row) row[0] = count;
  }

  __device__ __forceinline__ void record(u64 start, u64 ticks, u64 open) {
    if (++count <= TRACE_CAPACITY && row) row[2 * count] = start, row[2 * count + 1] = ticks << 24 | open;
  }

  // A GPU has no timer interrupt, so the samples that fell due are taken when a region opens or closes.
  __device__ __forceinline__ void catch_up() {
#ifndef TK_HOST
    for (const u64 time = now(); next_sample <= time; next_sample += TRACE_PERIOD)
      if (path) record(next_sample, TRACE_PERIOD, path);
#endif
  }
};

// Open from here to the end of the enclosing braces.
struct Region {
  Recorder& recorder;
  u64 start;

  __device__ __forceinline__ Region(Recorder& recorder, int name) : recorder(recorder) {
    if (TRACE == 2) recorder.catch_up();
    if (TRACE) enter(recorder.path << 4 | name);
    if (TRACE == 1) start = now();
  }
  __device__ __forceinline__ ~Region() {
    if (TRACE == 1) recorder.record(start, now() - start, recorder.path);
    if (TRACE == 2) recorder.catch_up();
    if (TRACE) enter(recorder.path >> 4);
  }

  __device__ __forceinline__ void enter(unsigned path) {
#ifdef TK_HOST
    *(volatile unsigned*)&recorder.path = path;  // a signal handler reads it
#else
    recorder.path = path;
#endif
  }
};

}  // namespace trace
