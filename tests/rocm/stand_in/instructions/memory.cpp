// Loads, stores and atomic operations. Each is complete, and seen by every wave, before the next instruction.
#include <algorithm>
#include <map>

#include "../device/memory.h"
#include "arithmetic.h"

namespace {

using Space = Access::Space;

// Where each lane's access lands.
class Places {
 public:
  Places(Wave& wave, const Instruction& instruction)
      : wave(wave), instruction(instruction), access(instruction.access), addresses(wave, access.address),
        base(wave.read(access.base)) {
    // A scratch buffer's base counts the bytes of a whole wave. The stand-in starts every buffer at 0.
    if (access.space == Space::scratch_buffer) base /= wave.size;
  }

  u8* at(int lane, int place, bool writes) const {
    const u64 address = base + addresses[lane] + access.offsets[place];
    const bool is_flat = access.space == Space::flat;
    if (access.space == Space::lds || (is_flat && address >> 32 == LDS_APERTURE)) return in_lds(address, writes);
    if (access.space == Space::global || (is_flat && address >> 32 != SCRATCH_APERTURE)) return in_global(address);
    return in_scratch(address, lane);
  }

  u8* in_global(u64 address) const {
    u8* place = wave.memory->at(address, access.size_bytes);
    if (!place) memory_fault("global memory", address, instruction.text);
    return place;
  }

 private:
  // Compilers count on a load out of range giving zeros. Hardware drops such a store, but it is always a mistake.
  u8* in_lds(u32 address, bool writes) const {
    static u8 zeros[16];
    if (u64(address) + access.size_bytes <= wave.lds.size()) return &wave.lds[address];
    if (writes) memory_fault("LDS", address, instruction.text);
    return zeros;
  }

  u8* in_scratch(u32 address, int lane) const {
    const size_t lane_bytes = wave.scratch.size() / wave.size;
    if (u64(address) + access.size_bytes > lane_bytes) memory_fault("scratch memory", address, instruction.text);
    return &wave.scratch[lane * lane_bytes + address];
  }

  Wave& wave;
  const Instruction& instruction;
  const Access& access;
  const Lanes<u64> addresses;
  u64 base;
};

template <class Action> void for_active_lanes(const Wave& wave, Action action) {
  for (u64 left = wave.mask(EXEC); left; left &= left - 1) action(std::countr_zero(left));
}

u32 narrow_value(const u8* place, int size_bytes, bool is_signed) {
  const u32 value = size_bytes == 1 ? *place : read_at<u16>(place);
  return is_signed ? sign_extend(value, 8 * size_bytes) : value;
}

template <int BYTES> void load(Wave& wave, const Instruction& instruction) {
  constexpr int WORDS = (BYTES + 3) / 4;
  const Access& access = instruction.access;
  const Places places(wave, instruction);
  Register loaded[2 * WORDS];
  for (int place = 0; place < access.places; place++)
    for_active_lanes(wave, [&](int lane) {
      const u8* from = places.at(lane, place, false);
      for (int word = 0; word < WORDS; word++)
        loaded[place * WORDS + word][lane] =
            BYTES < 4 ? narrow_value(from, BYTES, access.is_signed) : read_at<u32>(from + 4 * word);
    });
  for (int word = 0; word < access.places * WORDS; word++) wave.write_lanes(instruction.result, word, loaded[word]);
}

template <int BYTES> void store(Wave& wave, const Instruction& instruction) {
  const Places places(wave, instruction);
  for (int place = 0; place < instruction.access.places; place++) {
    const Operand& data = instruction.sources[place];
    for_active_lanes(wave, [&](int lane) {
      u8* to = places.at(lane, place, true);
      for (int word = 0; 4 * word < BYTES; word++) {
        const u32 value = wave.vectors[data.index + word][lane] >> data.first_bit;
        std::memcpy(to + 4 * word, &value, std::min(BYTES, 4));
      }
    });
  }
}

template <class T, class Function> Access::Combine combining(Function) {
  return [](u64 old, u64 value, u64) { return to_bits<T>(Function()(from_bits<T>(old), from_bits<T>(value))); };
}

using Atomics = std::map<std::string, Access::Combine>;

template <class T> void add_ordered(Atomics& atomics) {
  atomics[typed<T>("add_#")] = combining<T>([](T old, T value) { return old + value; });
  atomics[typed<T>("min_#")] = combining<T>([](T old, T value) { return value < old || old != old ? value : old; });
  atomics[typed<T>("max_#")] = combining<T>([](T old, T value) { return value > old || old != old ? value : old; });
}

template <class T> void add_unsigned(Atomics& atomics) {
  add_ordered<T>(atomics);
  atomics[typed<T>("sub_#")] = combining<T>([](T old, T value) { return old - value; });
  atomics[typed<T>("and_#")] = combining<T>([](T old, T value) { return old & value; });
  atomics[typed<T>("or_#")] = combining<T>([](T old, T value) { return old | value; });
  atomics[typed<T>("xor_#")] = combining<T>([](T old, T value) { return old ^ value; });
  atomics[typed<T>("inc_#")] = combining<T>([](T old, T most) { return old >= most ? 0 : old + 1; });
  atomics[typed<T>("dec_#")] = combining<T>([](T old, T most) { return old == 0 || old > most ? most : old - 1; });
  atomics[typed<T>("swap_#")] = combining<T>([](T, T value) { return value; });
  atomics[typed<T>("cmpswap_#")] = [](u64 old, u64 value, u64 expected) { return old == expected ? value : old; };
}

Atomics all_atomics() {
  Atomics atomics;
  add_unsigned<u32>(atomics);
  add_unsigned<u64>(atomics);
  add_ordered<i32>(atomics);
  add_ordered<i64>(atomics);
  add_ordered<f32>(atomics);
  add_ordered<f64>(atomics);
  return atomics;
}

}  // namespace

Execute vector_load(int size_bytes) {
  const std::map<int, Execute> loads = {{1, load<1>}, {2, load<2>},   {4, load<4>},
                                        {8, load<8>}, {12, load<12>}, {16, load<16>}};
  return loads.at(size_bytes);
}

Execute vector_store(int size_bytes) {
  const std::map<int, Execute> stores = {{1, store<1>}, {2, store<2>},   {4, store<4>},
                                         {8, store<8>}, {12, store<12>}, {16, store<16>}};
  return stores.at(size_bytes);
}

Access::Combine find_atomic(const std::string& name) {
  static const Atomics atomics = all_atomics();
  return atomics.contains(name) ? atomics.at(name) : nullptr;
}

void execute_scalar_load(Wave& wave, const Instruction& instruction) {
  const Access& access = instruction.access;
  const u64 address = wave.read(access.address) + wave.read(access.base) + access.offsets[0];
  const u64 aligned = address & -u64(std::min(access.size_bytes, 4));
  const u8* from = wave.memory->at(aligned, access.size_bytes);
  if (!from) memory_fault("global memory", address, instruction.text);
  u32* to = &wave.scalars[instruction.result.index];
  if (access.size_bytes < 4) *to = narrow_value(from, access.size_bytes, access.is_signed);
  else std::memcpy(to, from, access.size_bytes);
}

void execute_atomic(Wave& wave, const Instruction& instruction) {
  const Access& access = instruction.access;
  const Places places(wave, instruction);
  const Lanes<u64> values(wave, instruction.sources[0]), expected(wave, instruction.sources[1]);
  Register low, high;
  for_active_lanes(wave, [&](int lane) {
    u8* place = places.at(lane, 0, true);
    const bool is_wide = access.size_bytes == 8;
    const u64 old = is_wide ? read_at<u64>(place) : read_at<u32>(place);
    const u64 now = access.combine(old, values[lane], expected[lane]);
    if (is_wide) write_at<u64>(place, now);
    else write_at<u32>(place, now);
    low[lane] = old;
    high[lane] = old >> 32;
  });
  wave.write_lanes(instruction.result, 0, low);
  if (access.size_bytes == 8) wave.write_lanes(instruction.result, 1, high);
}
