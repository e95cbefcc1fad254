// A compiled file, laid out in memory as the GPU would see it.
#pragma once

#include <map>
#include <span>

#include "../common.h"

// The 64 bytes that tell the hardware how to start a kernel. LLVM's "User Guide for AMDGPU Backend" has the fields.
struct Descriptor {
  u32 lds_bytes;
  u32 scratch_bytes;  // for each lane
  u32 argument_bytes;
  u32 reserved_1;
  i64 entry_offset;
  u32 reserved_2[5];
  u32 resources_3, resources_1, resources_2;
  u16 properties;
  u16 preloaded_arguments;
  u32 reserved_3;

  u64 entry() const { return reinterpret_cast<u64>(this) + entry_offset; }
  int wave_size() const { return bit_field(properties, 10, 1) ? 32 : 64; }
  bool has_dynamic_stack() const { return bit_field(properties, 11, 1); }
  u32 float_mode() const { return bit_field(resources_1, 12, 8); }
  int user_register_count() const { return bit_field(resources_2, 1, 5); }
  bool wants_block_index(int axis) const { return bit_field(resources_2, 7 + axis, 1); }
  bool wants_scratch_offset() const { return bit_field(resources_2, 0, 1); }
};
static_assert(sizeof(Descriptor) == 64);

struct Parameter {
  std::string kind;  // those that the runtime fills in begin with "hidden_"
  u32 offset;
  u32 size_bytes;
};

struct Kernel {
  const Descriptor* descriptor;
  std::vector<Parameter> parameters;
  u32 vector_registers;  // with the accumulators
  u32 accumulators;
  u32 max_block_size;
};

struct CodeObject {
  std::string target;  // such as gfx90a:sramecc+:xnack-
  std::vector<u8> image;
  std::map<std::string, Kernel> kernels;
  std::map<std::string, std::span<u8>> variables;

  static bool is_one(const u8* file);
  explicit CodeObject(const u8* file);
  CodeObject(const CodeObject&) = delete;  // it points into its own image
};
