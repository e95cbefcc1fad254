#include "wave.h"

#include <algorithm>

#include "../decoder/code.h"
#include "device.h"

using File = Operand::File;

namespace {

constexpr u32 SIGN_BIT = 0x80000000, EXPONENT_BITS = 0x7f800000;

u32 without_denormal(u32 value) { return value & EXPONENT_BITS ? value : value & SIGN_BIT; }

// In runs of 32 lanes, which the compiler turns into a few vector instructions.
template <class Action> void for_lanes(int size, Action action) {
  for (int first = 0; first < size; first += 32)
#pragma clang loop vectorize(assume_safety)
    for (int lane = 0; lane < 32; lane++) action(first, lane);
}

void spread_mask(int size, u64 mask, u32* to) {
  for_lanes(size, [=](int first, int lane) { to[first + lane] = u32(mask >> first) >> lane & 1; });
}

}  // namespace

void Wave::run(int instructions) {
  for (; instructions > 0 && state == State::running; instructions--) {
    const Instruction& instruction = code->at(pc);
    pc += instruction.size_bytes;
    device->clock_ticks++;
    if (indexed_operands) execute_indexed(instruction);
    else instruction.execute(*this, instruction);
  }
}

void Wave::execute_indexed(const Instruction& instruction) {
  Instruction shifted = instruction;
  Operand* operands[] = {&shifted.sources[0], &shifted.sources[1], &shifted.sources[2], &shifted.result};
  for (int number = 0; number < 4; number++)
    if (indexed_operands >> number & 1) *operands[number] = indexed(*operands[number]);
  shifted.execute(*this, shifted);
}

// As in hardware, an index out of range gives the first register.
Operand Wave::indexed(Operand operand) const {
  if (operand.file != File::vector) return operand;
  const u64 index = operand.index + u64(scalars[M0]);
  operand.index = index + 1 < vector_file.size() ? index : 0;
  return operand;
}

void Wave::set_mask(int index, u64 lanes) {
  scalars[index] = lanes;
  if (size == 64) scalars[index + 1] = lanes >> 32;
}

u32 Wave::modified(const Operand& source, int word, u32 value) const {
  if (source.bits) value = bit_field(value, source.first_bit, source.bits);
  if (source.is_signed && source.bits) value = sign_extend(value, source.bits);
  if (source.is_half) value = to_bits(f32(from_bits<f16>(value)));
  const bool is_short = source.type == Type::f16 || source.type == Type::b16;
  const u32 sign = source.is_wide() && word == 0 ? 0 : is_short ? 0x8000 : SIGN_BIT;
  if (source.absolute) value &= ~sign;
  if (source.negated) value ^= sign;
  return flushes(source) ? without_denormal(value) : value;
}

u64 Wave::read(const Operand& source) const {
  const bool is_register = source.file == File::scalar;
  if (source.type == Type::mask) return is_register ? mask(source.index) : source.value;
  u32 low = is_register ? scalars[source.index] : source.value;
  u32 high = !source.is_wide() ? 0 : is_register ? scalars[source.index + 1] : source.value >> 32;
  if (source.is_modified() || flushes(source)) {
    low = modified(source, 0, low);
    if (source.is_wide()) high = modified(source, 1, high);
  }
  return u64(high) << 32 | low;
}

void Wave::write(const Operand& result, u64 value) {
  if (result.file == File::nowhere) return;
  scalars[result.index] = flushes(result) ? without_denormal(value) : value;
  if (result.is_wide()) scalars[result.index + 1] = value >> 32;
}

const u32* Wave::read_lanes(const Operand& source, int word, Register& room) const {
  u32* to = room;
  const bool has_word = word == 0 || source.is_wide();
  if (source.file == File::vector && has_word) {
    const u32* from = vectors[source.index + word];
    if (!source.is_modified() && !flushes(source)) return from;
    for_lanes(size, [=, this](int first, int lane) { to[first + lane] = modified(source, word, from[first + lane]); });
  } else if (source.type == Type::mask) {
    spread_mask(size, read(source), to);
  } else {
    std::fill_n(to, 64, has_word ? read(source) >> 32 * word : 0);
  }
  return to;
}

void Wave::write_lanes(const Operand& result, int word, const u32* values) {
  if (result.file == File::nowhere) return;
  u32* to = vectors[result.index + word];
  Register shaped;
  if (result.bits || flushes(result)) {
    const u32 field = low_bits(result.bits ? result.bits : 32) << result.first_bit;
    const u32 kept = result.keeps_rest ? ~field : 0;
    const bool flush = flushes(result);
    for_lanes(size, [&, shift = result.first_bit](int first, int lane) {
      const u32 value = flush ? without_denormal(values[first + lane]) : values[first + lane];
      shaped[first + lane] = (value << shift & field) | (to[first + lane] & kept);
    });
    values = shaped;
  }
  for_lanes(size, [=, active = mask(EXEC)](int first, int lane) {
    const u32 taken = -(u32(active >> first) >> lane & 1);
    to[first + lane] = (values[first + lane] & taken) | (to[first + lane] & ~taken);
  });
}

void Wave::write_votes(const Operand& result, const u32* votes, bool also_to_exec) {
  u64 lanes = 0;
  for (int first = 0; first < size; first += 32) {
    u32 half = 0;
    for (int lane = 0; lane < 32; lane++) half |= votes[first + lane] << lane;
    lanes |= u64(half) << first;
  }
  lanes &= mask(EXEC);
  if (result.file != File::nowhere) set_mask(result.index, lanes);
  if (also_to_exec) set_mask(EXEC, lanes);
}
