#include "device.h"

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

#include "wave.h"

bool Stream::is_ordered_with(const Stream& other) const {
  const auto [weaker, stronger] = std::minmax(kind, other.kind);
  return *this == other || stronger == Kind::whole_device || (stronger == Kind::the_default && weaker != Kind::apart);
}

Mark Device::submit(Stream stream, Work work) {
  const std::lock_guard held(lock);
  if (submitted == 0) std::thread(&Device::serve, this).detach();
  queues[stream].push_back({++submitted, std::move(work)});
  has_work.notify_one();
  return {stream, submitted};
}

Mark Device::submit_action(Stream stream, std::function<void()> action) {
  return submit(stream, [action = std::move(action)] {
    action();
    return Progress::done;
  });
}

bool Device::is_past(Mark mark) const {
  return std::ranges::none_of(queues, [&](const auto& entry) {
    const auto& [stream, queue] = entry;
    return stream.is_ordered_with(mark.stream) && queue.front().ticket <= mark.ticket;
  });
}

void Device::idle(std::unique_lock<std::mutex>& held) {
  using Ticks = std::chrono::duration<u64, std::ratio<1, TICKS_PER_US * 1'000'000>>;
  const auto since = std::chrono::steady_clock::now();
  has_work.wait(held, [this] { return !queues.empty(); });
  clock_ticks += std::chrono::duration_cast<Ticks>(std::chrono::steady_clock::now() - since).count();
}

Progress Device::advance(const Work& work) {
  try {
    if (!has_trapped) return work();
  } catch (const Trap&) {
    has_trapped = true;
  }
  return Progress::done;
}

void Device::serve() {
  std::unique_lock held(lock);
  while (true) {
    if (queues.empty()) idle(held);
    const u64 seen = submitted;
    bool only_waits = true;
    for (auto entry = queues.begin(); entry != queues.end();) {
      auto& [stream, queue] = *entry;
      const Queued& first = queue.front();
      if (is_past({stream, first.ticket - 1})) {
        held.unlock();
        const Progress progress = advance(first.work);
        held.lock();
        only_waits &= progress == Progress::may_wait_for_host;
        if (progress == Progress::done) {
          queue.pop_front();
          has_progressed.notify_all();
        }
      }
      entry = queue.empty() ? queues.erase(entry) : std::next(entry);
    }
    if (only_waits && std::exchange(caught_up_with, seen) != seen) has_progressed.notify_all();
  }
}

Mark Device::end_of(Stream stream) {
  const std::lock_guard held(lock);
  return {stream, submitted};
}

bool Device::has_reached(Mark mark) {
  const std::lock_guard held(lock);
  return is_past(mark);
}

void Device::wait_for(Mark mark) {
  std::unique_lock held(lock);
  has_progressed.wait(held, [&] { return is_past(mark); });
}

void Device::catch_up() {
  std::unique_lock held(lock);
  const u64 last = submitted;
  has_progressed.wait(held, [&] { return is_past({WHOLE_DEVICE, last}) || caught_up_with >= last; });
}
