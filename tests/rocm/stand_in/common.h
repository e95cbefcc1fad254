// What every part of the stand-in shares. docs/rocm.md describes the parts.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <vector>

using u8 = std::uint8_t;
using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;
using i8 = std::int8_t;
using i16 = std::int16_t;
using i32 = std::int32_t;
using i64 = std::int64_t;
using f16 = _Float16;
using f32 = float;
using f64 = double;

// Ends the process, naming something that the stand-in does not know. Guessing could make a wrong kernel pass.
[[noreturn]] void stop_at_unknown(const std::string& what);

// The pieces of `text` between separators, without empty ones.
std::vector<std::string> split(const std::string& text, char separator);

constexpr u64 low_bits(int count) { return count >= 64 ? ~0ull : (1ull << count) - 1; }

constexpr u64 bit_field(u64 value, int first, int count) { return value >> first & low_bits(count); }

constexpr i64 sign_extend(u64 value, int bits) { return bits ? i64(value << (64 - bits)) >> (64 - bits) : 0; }

template <class T> T read_at(const u8* place) {
  T value;
  std::memcpy(&value, place, sizeof value);
  return value;
}

template <class T> void write_at(u8* place, T value) { std::memcpy(place, &value, sizeof value); }

// A register's bits as a number of type T, and back.
template <class T> T from_bits(u64 bits) { return read_at<T>(reinterpret_cast<const u8*>(&bits)); }

template <class T> u64 to_bits(T value) {
  u64 bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  return bits;
}

// A kind of GPU.
struct Target {
  std::string name;
  std::string features;  // as they follow the name in gcnArchName
  int generation;
  int minor;

  static Target named(const std::string& name);
  bool is_rdna() const { return generation >= 10; }
  int wave_size() const { return is_rdna() ? 32 : 64; }
};
