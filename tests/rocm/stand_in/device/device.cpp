#include "device.h"

#include <chrono>
#include <thread>

#include "wave.h"

Device::Ticket Device::submit(std::function<void()> work) {
  const std::lock_guard held(lock);
  if (submitted == 0) std::thread(&Device::serve, this).detach();
  queue.push_back(std::move(work));
  has_work.notify_one();
  return ++submitted;
}

void Device::serve() {
  using Ticks = std::chrono::duration<u64, std::ratio<1, TICKS_PER_US * 1'000'000>>;
  std::unique_lock held(lock);
  while (true) {
    if (queue.empty()) {
      const auto idle_since = std::chrono::steady_clock::now();
      has_work.wait(held, [this] { return !queue.empty(); });
      clock_ticks += std::chrono::duration_cast<Ticks>(std::chrono::steady_clock::now() - idle_since).count();
    }
    const std::function<void()> work = std::move(queue.front());
    queue.pop_front();
    held.unlock();
    try {
      if (!has_trapped) work();
    } catch (const Trap&) {
      has_trapped = true;
    }
    held.lock();
    done++;
    may_wait_for_host = false;
    has_progressed.notify_all();
  }
}

Device::Ticket Device::last_ticket() {
  const std::lock_guard held(lock);
  return submitted;
}

bool Device::has_done(Ticket ticket) {
  const std::lock_guard held(lock);
  return done >= ticket;
}

void Device::wait_for(Ticket ticket) {
  std::unique_lock held(lock);
  has_progressed.wait(held, [&] { return done >= ticket; });
}

void Device::catch_up() {
  std::unique_lock held(lock);
  has_progressed.wait(held, [this, last = submitted] { return done >= last || may_wait_for_host; });
}

void Device::note_use_of_host_memory() {
  const std::lock_guard held(lock);
  may_wait_for_host = true;
  has_progressed.notify_all();
}
