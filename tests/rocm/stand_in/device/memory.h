// The memory that has been allocated, and what a running kernel sees of it. A device address is a host address.
#pragma once

#include <optional>

#include "../common.h"

class Device;

struct Allocation {
  enum class Kind { device, coherent_host, noncoherent_host };

  u8* start;
  u64 size_bytes;
  Kind kind;
  Device* owner;

  bool holds(u64 address, u64 bytes) const {
    const u64 offset = address - u64(start);
    return offset < size_bytes && bytes <= size_bytes - offset;
  }
};

void remember(const Allocation& allocation);
void forget(const Allocation& allocation);
std::optional<Allocation> allocation_at(const void* address);

// Ends the process with SIGABRT, as ROCm does.
[[noreturn]] void memory_fault(const char* where, u64 address, const std::string& instruction);

// One launch's view of memory.
//
// HIP keeps non-coherent host memory in step only between kernels. So a kernel works on a copy of it: the kernel
// never sees what the host writes meanwhile, and the host sees the kernel's writes when it has ended.
class KernelMemory {
 public:
  explicit KernelMemory(Device& device) : device(device) {}
  ~KernelMemory();

  // Lets the kernel use memory that is not an allocation, such as its arguments.
  void allow(void* start, u64 size_bytes);

  // Null if the kernel may not use these bytes.
  u8* at(u64 address, u64 size_bytes) {
    return latest.holds(address, size_bytes) ? reinterpret_cast<u8*>(address) : search(address, size_bytes);
  }

  bool has_used_host_memory = false;

 private:
  struct Window {
    Allocation allocation;
    std::vector<u8> copy, as_copied;  // if it is non-coherent
  };

  u8* search(u64 address, u64 size_bytes);
  Window* open_window(u64 address, u64 size_bytes);
  void pace_polling(u64 address);

  Device& device;
  std::vector<Window> windows;
  Allocation latest = {};  // of the device's memory
  u64 polled_address = 0, polls = 0;
};
