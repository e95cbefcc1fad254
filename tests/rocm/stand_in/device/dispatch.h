// Running a grid: blocks are dealt to the CUs, and their waves take turns of random length.
#pragma once

#include <array>

#include "../loader/code_object.h"
#include "device.h"

class Code;

using Dim3 = std::array<u32, 3>;

inline u64 volume(const Dim3& size) { return u64(size[0]) * size[1] * size[2]; }

struct Launch {
  Code* code;
  const Kernel* kernel;
  Dim3 grid, block;
  u32 dynamic_lds_bytes;
  std::vector<u8> arguments;

  u64 lds_bytes() const { return u64(kernel->descriptor->lds_bytes) + dynamic_lds_bytes; }
};

Device::Work work_of(Device& device, Launch launch);
