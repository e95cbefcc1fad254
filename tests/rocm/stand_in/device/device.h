// One GPU: a thread that does its work in the order given, whatever the stream, and a clock.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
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

class Device {
 public:
  using Ticket = u64;

  Device(int slot, Target target) : slot(slot), target(std::move(target)) {}

  Ticket submit(std::function<void()> work);
  Ticket last_ticket();
  bool has_done(Ticket ticket);
  void wait_for(Ticket ticket);
  void wait_for_all() { wait_for(last_ticket()); }

  // Returns once all is done, or a kernel that may be waiting for the host is running.
  void catch_up();
  void note_use_of_host_memory();

  const int slot;  // among all the devices, visible or not
  const Target target;
  u64 clock_ticks = 0;  // for the device's own thread
  std::atomic<u64> allocated_bytes = 0;
  std::atomic<bool> has_trapped = false;  // after which it does no more work

 private:
  void serve();

  std::mutex lock;
  std::condition_variable has_work, has_progressed;
  std::deque<std::function<void()>> queue;
  Ticket submitted = 0, done = 0;
  bool may_wait_for_host = false;
};
