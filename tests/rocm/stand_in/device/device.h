// One GPU: a thread that takes its streams' work in turn, and a clock.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <mutex>

#include "../common.h"

constexpr int COMPUTE_UNITS = 4, WAVES_PER_COMPUTE_UNIT = 32;
constexpr u32 LDS_BYTES = 65536;  // of a CU, and the most for a block
constexpr u64 MEMORY_BYTES = 4ull << 30;

// The clock follows the work that is done, so nothing else on the CPU can change a time. An instruction of a wave
// takes one tick, and only while the device has no work does the clock follow the host's.
constexpr u64 TICKS_PER_US = 100;
constexpr u64 GAP_TICKS = 1 * TICKS_PER_US;            // before a kernel or a copy
constexpr u64 START_TICKS = 1 * TICKS_PER_US;          // of a kernel's own time, before its first instruction
constexpr u64 EVENT_TICKS = 3 * TICKS_PER_US;          // before an event is stamped
constexpr u64 SYSTEM_FENCE_TICKS = 10 * TICKS_PER_US;  // and this too, unless the event was made without the fence

// Which other work a stream's work waits for.
struct Stream {
  enum class Kind {
    apart,         // only its own
    blocking,      // and the default stream's
    the_default,   // and every blocking stream's
    whole_device,  // not a real stream: everything
  };
  Kind kind;
  u64 number = 0;

  auto operator<=>(const Stream&) const = default;
  bool is_ordered_with(const Stream& other) const;
};
constexpr Stream DEFAULT_STREAM = {Stream::Kind::the_default}, WHOLE_DEVICE = {Stream::Kind::whole_device};

// A place in a stream.
struct Mark {
  Stream stream = DEFAULT_STREAM;
  u64 ticket = 0;  // the device's work is numbered from 1, as it is submitted
};

enum class Progress { done, going_on, may_wait_for_host };

class Device {
 public:
  // It does a little more each time that it is called.
  using Work = std::function<Progress()>;

  Device(int slot, Target target) : slot(slot), target(std::move(target)) {}

  Mark submit(Stream stream, Work work);
  Mark submit_action(Stream stream, std::function<void()> action);
  Mark end_of(Stream stream);
  bool has_reached(Mark mark);
  void wait_for(Mark mark);
  void wait_for_all() { wait_for(end_of(WHOLE_DEVICE)); }
  // Returns once all is done, apart from kernels that may be waiting for the host, and whatever is behind them.
  void catch_up();

  const int slot;  // among all the devices, visible or not
  const Target target;
  u64 clock_ticks = 0;  // for the device's own thread
  std::atomic<u64> allocated_bytes = 0;
  std::atomic<bool> has_trapped = false;  // after which it does no more work

 private:
  struct Queued {
    u64 ticket;
    Work work;
  };

  void serve();
  void idle(std::unique_lock<std::mutex>& held);
  Progress advance(const Work& work);
  bool is_past(Mark mark) const;

  std::mutex lock;
  std::condition_variable has_work, has_progressed;
  std::map<Stream, std::deque<Queued>> queues;  // none is empty
  u64 submitted = 0, caught_up_with = 0;
};
