// What the functions of libamdhip64 share. Their names, numbers and layouts are those of ROCm 7.
#pragma once

#include "../device/device.h"

#define EXPORT extern "C" __attribute__((visibility("default")))

enum Status : int {
  hipSuccess = 0,
  hipErrorInvalidValue = 1,
  hipErrorOutOfMemory = 2,
  hipErrorInvalidConfiguration = 9,
  hipErrorNoDevice = 100,
  hipErrorInvalidDevice = 101,
  hipErrorInvalidImage = 200,
  hipErrorNoBinaryForGpu = 209,
  hipErrorInvalidHandle = 400,
  hipErrorNotFound = 500,
  hipErrorNotReady = 600,
  hipErrorLaunchFailure = 719,
};

// What a hipStream_t points to, unless it is one of the default streams.
struct DeviceStream {
  Device* device;
  Stream stream;
};

// Those that HIP_STAND_IN_DEVICES names and HIP_VISIBLE_DEVICES leaves.
const std::vector<Device*>& visible_devices();
int index_of(const Device* device);
// This thread's, or null if none is visible.
Device* current_device();
// The default streams belong to the current device.
DeviceStream resolve(const DeviceStream* handle);

// What a call that has waited for the device returns.
inline Status status_of(const Device& device) { return device.has_trapped ? hipErrorLaunchFailure : hipSuccess; }
