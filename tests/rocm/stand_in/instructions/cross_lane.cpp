// Instructions in which a lane sees more than its own values.
#include "../device/device.h"
#include "arithmetic.h"

namespace {

void read_lane(Wave& wave, const Instruction& instruction) {
  const int lane = wave.read(instruction.sources[1]) % wave.size;
  wave.write(instruction.result, Lanes<u32>(wave, instruction.sources[0])[lane]);
}

void read_first_lane(Wave& wave, const Instruction& instruction) {
  const u64 active = wave.mask(EXEC);
  wave.write(instruction.result, Lanes<u32>(wave, instruction.sources[0])[active ? std::countr_zero(active) : 0]);
}

void write_lane(Wave& wave, const Instruction& instruction) {
  const int lane = wave.read(instruction.sources[1]) % wave.size;
  wave.vectors[instruction.result.index][lane] = wave.read(instruction.sources[0]);
}

// Adds the number of bits that one half of a mask has for the lanes before this one.
template <int FIRST_LANE> void count_earlier_lanes(Wave& wave, const Instruction& instruction) {
  const Lanes<u32> half(wave, instruction.sources[0]), start(wave, instruction.sources[1]);
  Register counts;
  for (int lane = 0; lane < wave.size; lane++)
    counts[lane] = start[lane] + std::popcount(u64(half[lane]) << FIRST_LANE & low_bits(lane));
  wave.write_lanes(instruction.result, 0, counts);
}

// The shuffle. An inactive lane gives 0, and gfx11 cannot reach across the halves of a wave of 64.
void permute_backward(Wave& wave, const Instruction& instruction) {
  const Lanes<u32> addresses(wave, instruction.sources[0]), values(wave, instruction.sources[1]);
  const int reach = wave.device->target.generation == 11 ? 32 : wave.size;
  const u64 active = wave.mask(EXEC);
  Register results;
  for (int lane = 0; lane < wave.size; lane++) {
    const int source = (lane & -reach) | ((addresses[lane] + instruction.access.offsets[0]) / 4 & (reach - 1));
    results[lane] = active >> source & 1 ? values[source] : 0;
  }
  wave.write_lanes(instruction.result, 0, results);
}

void swap_halves(Wave& wave, const Instruction& instruction) {
  if (wave.size == 32) return;
  const Lanes<u32> values(wave, instruction.sources[0]);
  Register results;
  for (int lane = 0; lane < wave.size; lane++) results[lane] = values[lane ^ 32];
  wave.write_lanes(instruction.result, 0, results);
}

void swap_registers(Wave& wave, const Instruction& instruction) {
  const Register first = wave.vectors[instruction.result.index], second = wave.vectors[instruction.sources[0].index];
  wave.write_lanes(instruction.result, 0, second);
  wave.write_lanes(instruction.sources[0], 0, first);
}

}  // namespace

void define_cross_lane() {
  const std::vector<Type> one = {Type::b32}, two = {Type::b32, Type::b32};
  define("v_readlane_b32", {read_lane, Type::b32, two});
  define("v_readfirstlane_b32", {read_first_lane, Type::b32, one});
  define("v_writelane_b32", {write_lane, Type::b32, two});
  define("v_mbcnt_lo_u32_b32", {count_earlier_lanes<0>, Type::b32, two});
  define("v_mbcnt_hi_u32_b32", {count_earlier_lanes<32>, Type::b32, two});
  define("ds_bpermute_b32", {permute_backward, Type::b32, two});
  define("v_permlane64_b32", {swap_halves, Type::b32, one});
  define("v_swap_b32", {swap_registers, Type::b32, one});
}
