// Allocating, copying and filling memory.
#include <sys/mman.h>

#include <algorithm>

#include "../device/memory.h"
#include "hip.h"

using Kind = Allocation::Kind;

namespace {

constexpr u64 PAGE_BYTES = 4096;
// Fresh memory is not zero on a GPU. Only the start of a large allocation is spoilt, to save time.
constexpr u64 POISONED_BYTES = 8 << 20;
constexpr u8 POISON = 0xcd;

enum : unsigned { hipHostMallocMapped = 2, hipHostMallocNumaUser = 1u << 29, hipHostMallocCoherent = 1u << 30 };
enum MemoryType : int { hipMemoryTypeUnregistered, hipMemoryTypeHost, hipMemoryTypeDevice };

struct PointerAttributes {
  MemoryType type;
  int device;
  const void *devicePointer, *hostPointer;
  int isManaged;
  unsigned allocationFlags;
};

// An unused page follows each allocation, so that an access past its end never lands in the next.
Status allocate(void** address, u64 size_bytes, Kind kind) {
  Device* device = current_device();
  *address = nullptr;
  if (!device) return hipErrorNoDevice;
  if (size_bytes == 0) return hipSuccess;
  if (size_bytes > MEMORY_BYTES - device->allocated_bytes) return hipErrorOutOfMemory;
  size_bytes = (size_bytes + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES;
  void* start = mmap(nullptr, size_bytes + PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return hipErrorOutOfMemory;
  std::memset(start, POISON, std::min(size_bytes, POISONED_BYTES));
  if (kind == Kind::device) device->allocated_bytes += size_bytes;
  remember({static_cast<u8*>(start), size_bytes, kind, device});
  *address = start;
  return hipSuccess;
}

// Memory that HIP did not allocate is taken to be the host's, and long enough.
bool fits(const void* address, u64 size_bytes) {
  const std::optional<Allocation> allocation = allocation_at(address);
  return allocation ? allocation->holds(u64(address), size_bytes) : address != nullptr;
}

Mark submit_transfer(DeviceStream to, std::function<void()> transfer) {
  return to.device->submit_action(to.stream, [to, transfer] {
    to.device->clock_ticks += GAP_TICKS + START_TICKS;
    transfer();
  });
}

}  // namespace

EXPORT Status hipMalloc(void** address, size_t size_bytes) { return allocate(address, size_bytes, Kind::device); }

// The rule is that of HIP's ihipHostMalloc. hipHostMallocPortable alone, which CuPy asks for, is not coherent.
EXPORT Status hipHostMalloc(void** address, size_t size_bytes, unsigned flags) {
  const bool is_coherent = flags == 0 || flags & (hipHostMallocMapped | hipHostMallocNumaUser | hipHostMallocCoherent);
  return allocate(address, size_bytes, is_coherent ? Kind::coherent_host : Kind::noncoherent_host);
}

EXPORT Status hipFree(void* address) {
  if (!address) return hipSuccess;
  const std::optional<Allocation> allocation = allocation_at(address);
  if (!allocation || allocation->start != address) return hipErrorInvalidValue;
  allocation->owner->wait_for_all();
  if (allocation->kind == Kind::device) allocation->owner->allocated_bytes -= allocation->size_bytes;
  forget(*allocation);
  munmap(address, allocation->size_bytes + PAGE_BYTES);
  return hipSuccess;
}

EXPORT Status hipHostFree(void* address) { return hipFree(address); }

EXPORT Status hipMemGetInfo(size_t* free_bytes, size_t* total_bytes) {
  if (!current_device()) return hipErrorNoDevice;
  *free_bytes = MEMORY_BYTES - current_device()->allocated_bytes;
  *total_bytes = MEMORY_BYTES;
  return hipSuccess;
}

EXPORT Status hipPointerGetAttributes(PointerAttributes* attributes, const void* address) {
  *attributes = {hipMemoryTypeUnregistered};
  if (const std::optional<Allocation> allocation = allocation_at(address)) {
    const bool on_device = allocation->kind == Kind::device;
    *attributes = {on_device ? hipMemoryTypeDevice : hipMemoryTypeHost, index_of(allocation->owner), address,
                   on_device ? nullptr : address};
  }
  return hipSuccess;
}

// A copy to or from ordinary host memory is over when the call returns.
EXPORT Status hipMemcpyAsync(void* to, const void* from, size_t size_bytes, int, DeviceStream* handle) {
  if (size_bytes == 0) return hipSuccess;
  if (!fits(to, size_bytes) || !fits(from, size_bytes)) return hipErrorInvalidValue;
  Device& device = *resolve(handle).device;
  const Mark copied = submit_transfer(resolve(handle), [=] { std::memmove(to, from, size_bytes); });
  if (!allocation_at(to) || !allocation_at(from)) device.wait_for(copied);
  return status_of(device);
}

EXPORT Status hipMemcpy(void* to, const void* from, size_t size_bytes, int direction) {
  if (const Status status = hipMemcpyAsync(to, from, size_bytes, direction, nullptr)) return status;
  current_device()->wait_for(current_device()->end_of(DEFAULT_STREAM));
  return status_of(*current_device());
}

EXPORT Status hipMemsetAsync(void* to, int byte, size_t size_bytes, DeviceStream* handle) {
  if (size_bytes == 0) return hipSuccess;
  if (!allocation_at(to) || !fits(to, size_bytes)) return hipErrorInvalidValue;
  submit_transfer(resolve(handle), [=] { std::memset(to, byte, size_bytes); });
  return hipSuccess;
}

EXPORT Status hipMemset(void* to, int byte, size_t size_bytes) { return hipMemsetAsync(to, byte, size_bytes, nullptr); }
