// Loading code objects, and launching their kernels.
#include <algorithm>

#include "../decoder/code.h"
#include "../device/dispatch.h"
#include "../device/memory.h"
#include "hip.h"

namespace {

// A wide scalar load may read past the last argument.
constexpr size_t ARGUMENT_PADDING_BYTES = 64;

enum Attribute { MAX_THREADS, SHARED_BYTES, CONST_BYTES, LOCAL_BYTES, REGISTERS, MAX_DYNAMIC_SHARED_BYTES = 8 };

struct Module;

struct Function {
  Module* module;
  const Kernel* kernel;
};

struct Module {
  Device& device;
  CodeObject object;
  Code code;
  std::map<std::string, Function> functions;

  Module(Device& device, const u8* file) : device(device), object(file), code(object.image, device.target) {
    for (const auto& [name, kernel] : object.kernels) functions[name] = {this, &kernel};
  }
  Allocation allocation() { return {object.image.data(), object.image.size(), Allocation::Kind::device, &device}; }
};

// A feature that the code leaves out, such as xnack, may be either way on the device.
bool runs_on(const CodeObject& object, const Target& target) {
  const std::vector<std::string> offered = split(target.name + target.features, ':');
  return std::ranges::all_of(split(object.target, ':'),
                             [&](const std::string& part) { return std::ranges::count(offered, part) > 0; });
}

Status check_shape(const Launch& launch) {
  for (int axis = 0; axis < 3; axis++) {
    const u64 threads = u64(launch.grid[axis]) * launch.block[axis];
    if (threads == 0 || threads > UINT32_MAX) return hipErrorInvalidConfiguration;
  }
  const bool fits = volume(launch.block) <= launch.kernel->max_block_size && launch.lds_bytes() <= LDS_BYTES;
  return fits ? hipSuccess : hipErrorInvalidValue;
}

// The queue, the heap and the buffer for printf are null, so a kernel that uses one faults.
u64 hidden_argument(const std::string& kind, const Launch& launch) {
  const int axis = kind.back() - 'x';
  if (kind.starts_with("hidden_block_count_")) return launch.grid[axis];
  if (kind.starts_with("hidden_group_size_")) return launch.block[axis];
  if (kind == "hidden_grid_dims") return 3;
  if (kind == "hidden_dynamic_lds_size") return launch.dynamic_lds_bytes;
  return 0;
}

std::vector<u8> pack_arguments(const Launch& launch, void** values) {
  std::vector<u8> packed(launch.kernel->descriptor->argument_bytes + ARGUMENT_PADDING_BYTES);
  for (const auto& [kind, offset, size_bytes] : launch.kernel->parameters) {
    const u64 hidden = hidden_argument(kind, launch);
    std::memcpy(&packed[offset], kind.starts_with("hidden_") ? &hidden : *values++, size_bytes);
  }
  return packed;
}

}  // namespace

EXPORT Status hipModuleLoadData(Module** loaded, const u8* file) {
  if (!current_device()) return hipErrorNoDevice;
  if (!CodeObject::is_one(file)) return hipErrorInvalidImage;
  auto module = std::make_unique<Module>(*current_device(), file);
  if (!runs_on(module->object, module->device.target)) return hipErrorNoBinaryForGpu;
  remember(module->allocation());
  *loaded = module.release();
  return hipSuccess;
}

// Once the kernels that are already queued have run.
EXPORT Status hipModuleUnload(Module* module) {
  module->device.submit_action(WHOLE_DEVICE, [module] {
    forget(module->allocation());
    delete module;
  });
  return hipSuccess;
}

EXPORT Status hipModuleGetFunction(Function** function, Module* module, const char* name) {
  if (!module->functions.contains(name)) return hipErrorNotFound;
  *function = &module->functions.at(name);
  return hipSuccess;
}

EXPORT Status hipModuleGetGlobal(void** address, size_t* size_bytes, Module* module, const char* name) {
  if (!module->object.variables.contains(name)) return hipErrorNotFound;
  const std::span<u8> variable = module->object.variables.at(name);
  if (address) *address = variable.data();
  if (size_bytes) *size_bytes = variable.size();
  return hipSuccess;
}

EXPORT Status hipFuncGetAttribute(int* value, Attribute attribute, Function* function) {
  const Kernel& kernel = *function->kernel;
  switch (attribute) {
    case MAX_THREADS: *value = kernel.max_block_size; break;
    case SHARED_BYTES: *value = kernel.descriptor->lds_bytes; break;
    case LOCAL_BYTES: *value = kernel.descriptor->scratch_bytes; break;
    case REGISTERS: *value = kernel.vector_registers; break;
    case MAX_DYNAMIC_SHARED_BYTES: *value = LDS_BYTES - kernel.descriptor->lds_bytes; break;
    default: *value = 0;  // the others mean nothing on HIP
  }
  return hipSuccess;
}

EXPORT Status hipModuleLaunchKernel(Function* function, u32 grid_x, u32 grid_y, u32 grid_z, u32 block_x, u32 block_y,
                                    u32 block_z, u32 dynamic_lds_bytes, DeviceStream* handle, void** values,
                                    void** extra) {
  if (extra) stop_at_unknown("arguments that are passed as one buffer");
  Module& module = *function->module;
  const auto [device, stream] = resolve(handle);
  if (device != &module.device) return hipErrorInvalidDevice;
  const Dim3 grid = {grid_x, grid_y, grid_z}, block = {block_x, block_y, block_z};
  Launch launch = {&module.code, function->kernel, grid, block, dynamic_lds_bytes};
  if (const Status status = check_shape(launch)) return status;
  launch.arguments = pack_arguments(launch, values);
  device->submit(stream, work_of(*device, std::move(launch)));
  return status_of(*device);
}
