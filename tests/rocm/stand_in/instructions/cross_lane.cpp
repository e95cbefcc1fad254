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

// Each lane takes the value of the lane that `source_of` names. An inactive one gives 0.
template <class Source> void gather(Wave& wave, const Operand& result, const Operand& data, Source source_of) {
  const Lanes<u32> values(wave, data);
  const u64 active = wave.mask(EXEC);
  Register results;
  for (int lane = 0; lane < wave.size; lane++) {
    const int source = source_of(lane);
    results[lane] = active >> source & 1 ? values[source] : 0;
  }
  wave.write_lanes(result, 0, results);
}

// The shuffle. gfx11 cannot reach across the halves of a wave of 64.
void permute_backward(Wave& wave, const Instruction& instruction) {
  const Lanes<u32> addresses(wave, instruction.sources[0]);
  const int reach = wave.device->target.generation == 11 ? 32 : wave.size;
  const u16 offset = instruction.immediate;
  gather(wave, instruction.result, instruction.sources[1],
         [&](int lane) { return (lane & -reach) | ((addresses[lane] + offset) / 4 & (reach - 1)); });
}

// The pattern has a choice for each lane of a quad, or else masks to AND, OR and XOR with a lane's number.
void swizzle(Wave& wave, const Instruction& instruction) {
  const u16 pattern = instruction.immediate;
  if (pattern >= 0xc000) stop_at_unknown("the pattern of " + instruction.text);
  gather(wave, instruction.result, instruction.sources[0], [=](int lane) {
    if (pattern & 0x8000) return (lane & ~3) | bit_field(pattern, 2 * (lane & 3), 2);
    return ((lane & (32 | bit_field(pattern, 0, 5))) | bit_field(pattern, 5, 5)) ^ bit_field(pattern, 10, 5);
  });
}

// Each lane of a row of 16 chooses one of the same row, or of its neighbour.
template <int ROW_CHANGE> void permute_rows(Wave& wave, const Instruction& instruction) {
  const u64 choices = wave.read(instruction.sources[2]) << 32 | wave.read(instruction.sources[1]);
  Instruction crossed = {
      .sources = {instruction.sources[0]},
      .crossing = {.missing_is_zero = bool(instruction.immediate >> 12 & 1),
                   .reads_inactive = bool(instruction.immediate >> 11 & 1)},
      .steps = {step("v_mov_b32", instruction.result, Operand::vector(SPARE))},
  };
  for (int lane = 0; lane < wave.size; lane++)
    crossed.crossing.sources.push_back(((lane & ~15) ^ ROW_CHANGE) | bit_field(choices, 4 * (lane & 15), 4));
  execute_crossed(wave, crossed);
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

void execute_crossed(Wave& wave, const Instruction& instruction) {
  const Crossing& crossing = instruction.crossing;
  const u64 active = wave.mask(EXEC), readable = crossing.reads_inactive ? low_bits(wave.size) : active;
  u64 writing = active & crossing.enabled;
  for (int lane = 0; lane < wave.size; lane++) {
    const int source = crossing.sources[lane];
    const bool is_there = source >= 0 && readable >> source & 1;
    wave.vectors[SPARE][lane] = is_there ? wave.vectors[instruction.sources[0].index][source] : 0;
    if (!is_there && !crossing.missing_is_zero) writing &= ~(1ull << lane);
  }
  wave.set_mask(EXEC, writing);
  execute_steps(wave, instruction);
  wave.set_mask(EXEC, active);
}

void define_cross_lane() {
  const std::vector<Type> one = {Type::b32}, two = {Type::b32, Type::b32}, three = {Type::b32, Type::b32, Type::b32};
  define("v_readlane_b32", {read_lane, Type::b32, two});
  define("v_readfirstlane_b32", {read_first_lane, Type::b32, one});
  define("v_writelane_b32", {write_lane, Type::b32, two});
  define("v_mbcnt_lo_u32_b32", {count_earlier_lanes<0>, Type::b32, two});
  define("v_mbcnt_hi_u32_b32", {count_earlier_lanes<32>, Type::b32, two});
  define("ds_bpermute_b32", {permute_backward, Type::b32, two});
  define("ds_swizzle_b32", {swizzle, Type::b32, one});
  define("v_permlane16_b32", {permute_rows<0>, Type::b32, three});
  define("v_permlanex16_b32", {permute_rows<16>, Type::b32, three});
  define("v_permlane64_b32", {swap_halves, Type::b32, one});
  define("v_swap_b32", {swap_registers, Type::b32, one});
}
