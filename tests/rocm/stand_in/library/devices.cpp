// Which devices there are, and what they say of themselves.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <map>

#include "hip.h"

namespace {

constexpr int ROCM_7_VERSION = 70051831;
constexpr int MAX_BLOCK_SIZE = 1024, THREADS_PER_MULTIPROCESSOR = 2048, REGISTERS_PER_BLOCK = 65536;
constexpr int L2_BYTES = 4 << 20, CLOCK_KHZ = TICKS_PER_US * 1000;

thread_local int current_index = 0;

std::string variable(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value ? value : otherwise;
}

std::vector<Device*> find_devices() {
  const std::vector<std::string> names = split(variable("HIP_STAND_IN_DEVICES", ""), ',');
  std::vector<Device*> devices;
  for (const std::string& word : split(variable("HIP_VISIBLE_DEVICES", "0,1,2,3,4,5,6,7"), ',')) {
    const size_t slot = std::atoi(word.c_str());
    if (slot >= names.size()) break;
    devices.push_back(new Device(slot, Target::named(names[slot])));
  }
  return devices;
}

Status check_index(int index) {
  if (visible_devices().empty()) return hipErrorNoDevice;
  return size_t(index) < visible_devices().size() ? hipSuccess : hipErrorInvalidDevice;
}

// HIP counts RDNA's WGPs, which are pairs of CUs.
int multiprocessors(const Target& target) { return target.is_rdna() ? COMPUTE_UNITS / 2 : COMPUTE_UNITS; }

// hipDeviceProp_tR0600, with names for the fields that the stand-in fills.
struct Properties {
  char name[256];
  u8 identifiers[32];
  u64 totalGlobalMem, sharedMemPerBlock;
  int regsPerBlock, warpSize;
  u64 memPitch;
  int maxThreadsPerBlock, maxThreadsDim[3], maxGridSize[3], clockRate;
  u64 totalConstMem;
  int major, minor;
  u8 alignments[20];
  int multiProcessorCount;
  u8 texture_limits[224];
  int l2CacheSize, persistingL2CacheMaxSize, maxThreadsPerMultiProcessor;
  u8 capabilities[532];
  char gcnArchName[256];
  u64 maxSharedMemoryPerMultiProcessor;
  u8 rest[48];
};
static_assert(sizeof(Properties) == 1472 && offsetof(Properties, gcnArchName) == 1160);
static_assert(offsetof(Properties, warpSize) == 308 && offsetof(Properties, multiProcessorCount) == 388);

// By hipDeviceAttribute_t.
std::map<int, int> attributes_of(const Target& target) {
  return {
      {5, CLOCK_KHZ},                    // ClockRate
      {19, L2_BYTES},                    // L2CacheSize
      {23, target.generation},           // ComputeCapabilityMajor
      {56, MAX_BLOCK_SIZE},              // MaxThreadsPerBlock
      {57, THREADS_PER_MULTIPROCESSOR},  // MaxThreadsPerMultiProcessor
      {61, target.minor},                // ComputeCapabilityMinor
      {63, multiprocessors(target)},     // MultiprocessorCount
      {65, false},                       // PageableMemoryAccess
      {74, LDS_BYTES},                   // MaxSharedMemoryPerBlock
      {87, target.wave_size()},          // WarpSize
      {88, false},                       // MemoryPoolsSupported
      {10017, CLOCK_KHZ},                // WallClockRate
  };
}

}  // namespace

const std::vector<Device*>& visible_devices() {
  static const std::vector<Device*> devices = find_devices();
  return devices;
}

int index_of(const Device* device) { return std::ranges::find(visible_devices(), device) - visible_devices().begin(); }

Device* current_device() { return visible_devices().empty() ? nullptr : visible_devices()[current_index]; }

EXPORT Status hipDriverGetVersion(int* version) {
  *version = ROCM_7_VERSION;
  return hipSuccess;
}

EXPORT Status hipRuntimeGetVersion(int* version) { return hipDriverGetVersion(version); }

EXPORT Status hipGetDeviceCount(int* count) {
  *count = visible_devices().size();
  return check_index(0);
}

EXPORT Status hipGetDevice(int* index) {
  *index = current_index;
  return check_index(current_index);
}

EXPORT Status hipSetDevice(int index) {
  if (const Status status = check_index(index)) return status;
  current_index = index;
  return hipSuccess;
}

EXPORT Status hipDeviceCanAccessPeer(int* can, int index, int) {
  *can = false;
  return check_index(index);
}

// The toolkit locks a GPU by this name. Processes with different domains do not wait for each other.
EXPORT Status hipDeviceGetPCIBusId(char* text, int size_bytes, int index) {
  if (const Status status = check_index(index)) return status;
  const int domain = std::atoi(variable("STAND_IN_PCI_DOMAIN", "0").c_str());
  std::snprintf(text, size_bytes, "%04x:%02x:00.0", 0xf000 + domain, visible_devices()[index]->slot);
  return hipSuccess;
}

EXPORT Status hipGetDevicePropertiesR0600(Properties* properties, int index) {
  if (const Status status = check_index(index)) return status;
  const Target& target = visible_devices()[index]->target;
  *properties = {
      .totalGlobalMem = MEMORY_BYTES,
      .sharedMemPerBlock = LDS_BYTES,
      .regsPerBlock = REGISTERS_PER_BLOCK,
      .warpSize = target.wave_size(),
      .maxThreadsPerBlock = MAX_BLOCK_SIZE,
      .maxThreadsDim = {MAX_BLOCK_SIZE, MAX_BLOCK_SIZE, MAX_BLOCK_SIZE},
      .maxGridSize = {INT32_MAX, UINT16_MAX, UINT16_MAX},
      .clockRate = CLOCK_KHZ,
      .major = target.generation,
      .minor = target.minor,
      .multiProcessorCount = multiprocessors(target),
      .l2CacheSize = L2_BYTES,
      .maxThreadsPerMultiProcessor = THREADS_PER_MULTIPROCESSOR,
      .maxSharedMemoryPerMultiProcessor = LDS_BYTES,
  };
  std::strcpy(properties->name, ("ROCm stand-in " + target.name).c_str());
  std::strcpy(properties->gcnArchName, (target.name + target.features).c_str());
  return hipSuccess;
}

// CuPy asks for every attribute that it has a name for, and skips those that are refused.
EXPORT Status hipDeviceGetAttribute(int* value, int attribute, int index) {
  if (const Status status = check_index(index)) return status;
  const std::map<int, int> attributes = attributes_of(visible_devices()[index]->target);
  if (!attributes.contains(attribute)) return hipErrorInvalidValue;
  *value = attributes.at(attribute);
  return hipSuccess;
}

EXPORT Status hipDeviceSynchronize() {
  Device* device = current_device();
  if (!device) return hipErrorNoDevice;
  device->wait_for_all();
  return status_of(*device);
}
