// A model of hipThreads' scheduler: each block is a vcore of 32 fibers that runs one task after another.
// A vcore only ever waits for one that is running, so blocks that are not yet resident cannot hang it.
// scheduler.py defines TASK_PARAMETERS, TASK_ARGUMENTS and TASK_SPAWNS, and writes the task where marked.
#include <toolkit/wave.h>
#include <toolkit/trace.h>

#ifndef QUEUE
#define QUEUE stealing
#endif

typedef unsigned long long u64;
typedef wave::group<32> vcore;
enum Design { shared, stealing };

// The host's tasks are numbered, and queue q hands out q, q + queues, ... Spawned tasks go in its ring.
struct __align__(128) Queue {
  u64 next;
  int available, used;
  unsigned head, tail;
};
struct Ledger { u64 tasks, checksum, spilled, lost, busy; };

template <class T> __device__ __forceinline__ T peek(const T& value) { return *(const volatile T*)&value; }

__device__ __forceinline__ void nap() {
#ifdef __HIPCC_RTC__
  __builtin_amdgcn_s_sleep(16);
#else
  __nanosleep(1000);
#endif
}

// A task in one word, which is never 0.
__device__ __forceinline__ u64 pack(long long argument, int width) {
  return (u64)argument << 6 | min(max(width, 1), 32);
}

struct Scheduler {
  Queue* all;  // the last is the spill queue, with room for every task that will be spawned
  u64* slots;
  Ledger* ledger;
  long long tasks;
  int queues, home;
  unsigned ring_size, spill_size;

  __device__ u64* slot(int q, unsigned ticket) const {
    return slots + (long long)q * ring_size + (ticket & ((q < queues ? ring_size : spill_size) - 1));
  }

  __device__ bool push(int q, u64 item) const {
    if (atomicAdd(&all[q].used, 1) >= (int)(q < queues ? ring_size : spill_size))
      return atomicSub(&all[q].used, 1), false;
    u64* const place = slot(q, atomicAdd(&all[q].tail, 1u));
    while (atomicCAS(place, 0ull, item)) {}
    atomicAdd(&all[q].available, 1);
    return true;
  }

  // Upstream's producer waits at a full queue, and hangs if every vcore does. Ours spills.
  __device__ void operator()(long long argument, int width = 1) const {
    __threadfence();
    if (push(home, pack(argument, width))) return;
    atomicAdd(push(queues, pack(argument, width)) ? &ledger->spilled : &ledger->lost, 1ull);
  }

  __device__ u64 pop(int q) const {
    // Whoever overdraws the count looks again after repaying, so a task is never hidden from everyone.
    while (peek(all[q].available) > 0) {
      if (atomicSub(&all[q].available, 1) <= 0) {
        atomicAdd(&all[q].available, 1);
        __threadfence();
        continue;
      }
      u64 *const place = slot(q, atomicAdd(&all[q].head, 1u)), item;
      while (!(item = atomicExch(place, 0ull))) {}
      atomicSub(&all[q].used, 1);
      __threadfence();
      return item;
    }
    return 0;
  }

  // A queue with work, or -1. The fibers look at 32 queues at once, each vcore starting from its own place.
  __device__ int look_for_work() const {
    const int count = queues + TASK_SPAWNS;
    for (int first = 0; first < count; first += 32) {
      const int q = (blockIdx.x / queues * 8 + home + first + vcore::lane()) % count;
      const bool from_host = q < queues && (long long)peek(all[q].next) * queues + q < tasks;
      const wave::mask_t found = vcore::ballot(from_host || (TASK_SPAWNS && peek(all[q].available) > 0));
      if (found) return vcore::shuffle(q, __ffsll((long long)found) - 1);
    }
    return -1;
  }

  // As above, but while any vcore is busy it may yet spawn something.
  __device__ int wait_for_work() const {
    int q = look_for_work();
    if (q >= 0 || !TASK_SPAWNS) return q;
    if (vcore::lane() == 0) atomicAdd(&ledger->busy, ~0ull);
    while (vcore::ballot(vcore::lane() == 0 && peek(ledger->busy))) {
      nap();
      if ((q = look_for_work()) >= 0) break;
    }
    if (q >= 0 && vcore::lane() == 0) atomicAdd(&ledger->busy, 1ull);
    return q;
  }
};

__device__ __forceinline__ int task_width(long long task TASK_PARAMETERS) { return /* WIDTH */; }

__device__ __forceinline__ void run_task(long long task, int fiber, int width, const Scheduler& spawn TASK_PARAMETERS) {
/* BODY */
}

extern "C" __global__ void scheduler(Queue* tk_queues, u64* tk_slots, Ledger* tk_ledger, u64* tk_trace,
                                     long long tk_tasks, int tk_count, unsigned tk_ring_size,
                                     unsigned tk_spill_size TASK_PARAMETERS) {
  if (threadIdx.x >= 32) return;  // on a wave of 64, a vcore fills half
  const int tk_used = Design::QUEUE == Design::shared ? 1 : tk_count;
  const Scheduler tk{tk_queues,    tk_slots,     tk_ledger, tk_tasks, tk_used, int(blockIdx.x % tk_used),
                     tk_ring_size, tk_spill_size};
  trace::Recorder tk_recorder(tk_trace, blockIdx.x, threadIdx.x == 0);
  trace::Region tk_life(tk_recorder, trace::worker);
  if (TASK_SPAWNS && threadIdx.x == 0) atomicAdd(&tk.ledger->busy, 1ull);

  u64 tk_done = 0, tk_checksum = 0;
  for (int tk_from = tk.home; tk_from >= 0;) {
    u64 tk_item = 0;
    if (threadIdx.x == 0) {
      if (TASK_SPAWNS && !(tk_item = tk.pop(tk.home)) && tk_from != tk.home) tk_item = tk.pop(tk_from);
      if (!tk_item && tk_from < tk.queues) {
        const long long task = atomicAdd(&tk.all[tk_from].next, 1ull) * tk.queues + tk_from;
        if (task < tk.tasks) tk_item = pack(task, task_width(task TASK_ARGUMENTS)), tk_checksum += task * task;
      }
    }
    if ((tk_item = vcore::shuffle(tk_item, 0))) {
      trace::Region tk_region(tk_recorder, trace::task);
      if (threadIdx.x < (tk_item & 63)) run_task((long long)tk_item >> 6, threadIdx.x, tk_item & 63, tk TASK_ARGUMENTS);
      if (TASK_SPAWNS) __threadfence();
      vcore::sync();
      tk_done++;
    } else {
      trace::Region tk_region(tk_recorder, trace::wait);
      tk_from = tk.wait_for_work();
    }
  }
  if (threadIdx.x == 0 && tk_done) atomicAdd(&tk.ledger->tasks, tk_done), atomicAdd(&tk.ledger->checksum, tk_checksum);
}
