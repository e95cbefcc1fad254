#include "memory.h"

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>

using Kind = Allocation::Kind;

namespace {

// A poll of the host's memory takes about 20 microseconds of real time, where one across a bus takes about one. It is
// spent asleep, so that a host on a busy CPU still answers before a kernel's polls run out.
constexpr int POLLS_PER_PAUSE = 8, PAUSE_US = 100;

std::mutex lock;
std::map<const void*, Allocation, std::greater<>> allocations;

}  // namespace

void remember(const Allocation& allocation) {
  const std::lock_guard held(lock);
  allocations[allocation.start] = allocation;
}

void forget(const Allocation& allocation) {
  const std::lock_guard held(lock);
  allocations.erase(allocation.start);
}

std::optional<Allocation> allocation_at(const void* address) {
  const std::lock_guard held(lock);
  const auto before = allocations.lower_bound(address);
  if (before == allocations.end() || !before->second.holds(u64(address), 1)) return std::nullopt;
  return before->second;
}

void memory_fault(const char* where, u64 address, const std::string& instruction) {
  std::fprintf(stderr, "Memory access fault by the ROCm stand-in, in %s at %#lx: %s\n", where, address,
               instruction.c_str());
  std::abort();
}

KernelMemory::~KernelMemory() {
  for (const Window& window : windows)
    for (size_t byte = 0; byte < window.copy.size(); byte++)
      if (window.copy[byte] != window.as_copied[byte]) window.allocation.start[byte] = window.copy[byte];
}

void KernelMemory::allow(void* start, u64 size_bytes) {
  windows.push_back({{static_cast<u8*>(start), size_bytes, Kind::device, &device}});
}

KernelMemory::Window* KernelMemory::open_window(u64 address, u64 size_bytes) {
  for (Window& window : windows)
    if (window.allocation.holds(address, size_bytes)) return &window;
  const std::optional<Allocation> found = allocation_at(reinterpret_cast<void*>(address));
  if (!found || !found->holds(address, size_bytes)) return nullptr;
  if (found->kind == Kind::device && found->owner != &device) return nullptr;  // the devices are not peers

  Window& window = windows.emplace_back(*found);
  if (found->kind == Kind::noncoherent_host) {
    window.copy.assign(found->start, found->start + found->size_bytes);
    window.as_copied = window.copy;
  }
  has_used_host_memory |= found->kind != Kind::device;
  return &window;
}

void KernelMemory::pace_polling(u64 address) {
  polls = address == polled_address ? polls + 1 : 1;
  polled_address = address;
  if (polls % POLLS_PER_PAUSE == 0) usleep(PAUSE_US);
}

u8* KernelMemory::search(u64 address, u64 size_bytes) {
  Window* window = open_window(address, size_bytes);
  if (!window) return nullptr;
  const Allocation& allocation = window->allocation;
  if (allocation.kind == Kind::noncoherent_host) return &window->copy[address - u64(allocation.start)];
  if (allocation.kind == Kind::coherent_host) pace_polling(address);
  else latest = allocation;
  return reinterpret_cast<u8*>(address);
}
