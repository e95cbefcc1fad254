// Turns a function of one lane's values into an instruction, for the vector unit and for the scalar one.
//
// The function's own types say how its operands are read and written. A `bool` is a lane's bit of a mask on the
// vector unit, and SCC on the scalar unit.
#pragma once

#include <type_traits>
#include <utility>

#include "../device/wave.h"
#include "table.h"

// A result with a carry, which is written as a `bool` is.
template <class T> struct Carried {
  T value;
  bool carry;
};

template <class T> constexpr bool is_carried = false;
template <class T> constexpr bool is_carried<Carried<T>> = true;

template <class T> T value_of(T result) { return result; }
template <class T> T value_of(Carried<T> result) { return result.value; }

template <class T> constexpr Type type_of = sizeof(T) == 8 ? Type::b64 : sizeof(T) == 4 ? Type::b32 : Type::b16;
template <> inline constexpr Type type_of<bool> = Type::mask;
template <> inline constexpr Type type_of<i64> = Type::i64;
template <> inline constexpr Type type_of<f16> = Type::f16;
template <> inline constexpr Type type_of<f32> = Type::f32;
template <> inline constexpr Type type_of<f64> = Type::f64;

// `names` with each # replaced by the usual suffix of T, such as f32.
template <class T> std::string typed(const std::string& names, const char* kind = nullptr) {
  if (!kind) kind = !std::is_integral_v<T> ? "f" : std::is_signed_v<T> ? "i" : "u";
  std::string result;
  for (char letter : names) result += letter == '#' ? kind + std::to_string(8 * sizeof(T)) : std::string(1, letter);
  return result;
}

// A source's value in every lane.
template <class T> class Lanes {
 public:
  Lanes(const Wave& wave, const Operand& source) {
    low = wave.read_lanes(source, 0, room[0]);
    if constexpr (sizeof(T) == 8) high = wave.read_lanes(source, 1, room[1]);
  }
  T operator[](int lane) const {
    if constexpr (sizeof(T) == 8) return from_bits<T>(u64(high[lane]) << 32 | low[lane]);
    else return from_bits<T>(low[lane]);
  }

 private:
  Register room[2];
  const u32 *low, *high;
};

template <class Function, class Call = decltype(&Function::operator())> struct Operation;

template <class Function, class Result, class... Sources>
struct Operation<Function, Result (Function::*)(Sources...) const> {
  using Value = decltype(value_of(Result()));
  static constexpr bool compares = std::is_same_v<Result, bool>;

  static void on_lanes(Wave& wave, const Instruction& instruction, const Lanes<Sources>&... sources) {
    Register low, high, carries;
    const int size = wave.size;
    __builtin_assume(size > 0 && size % 32 == 0);
#pragma clang loop interleave(disable) unroll(disable)
    for (int lane = 0; lane < size; lane++) {
      const Result result = Function()(sources[lane]...);
      low[lane] = to_bits(value_of(result));
      if constexpr (sizeof(Value) == 8) high[lane] = to_bits(value_of(result)) >> 32;
      if constexpr (is_carried<Result>) carries[lane] = result.carry;
    }
    if constexpr (compares) wave.write_votes(instruction.result, low, instruction.writes_exec);
    else wave.write_lanes(instruction.result, 0, low);
    if constexpr (sizeof(Value) == 8) wave.write_lanes(instruction.result, 1, high);
    if constexpr (is_carried<Result>) wave.write_votes(instruction.carry, carries, false);
  }

  template <class T> static T scalar_source(const Wave& wave, const Operand& source) {
    if constexpr (std::is_same_v<T, bool>) return wave.scc;
    else return from_bits<T>(wave.read(source));
  }

  static void on_scalars(Wave& wave, const Instruction& instruction, Sources... sources) {
    const Result result = Function()(sources...);
    if constexpr (!compares) wave.write(instruction.result, to_bits(value_of(result)));
    if constexpr (is_carried<Result>) wave.scc = result.carry;
    else if (compares || instruction.tests_result) wave.scc = result != 0;
  }

  template <size_t... Number>
  static void define_as(const std::string& names, bool tests, std::index_sequence<Number...>) {
    const Execute vector = [](Wave& wave, const Instruction& instruction) {
      on_lanes(wave, instruction, Lanes<Sources>(wave, instruction.sources[Number])...);
    };
    const Execute scalar = [](Wave& wave, const Instruction& instruction) {
      on_scalars(wave, instruction, scalar_source<Sources>(wave, instruction.sources[Number])...);
    };
    const std::vector<Type> sources = {type_of<Sources>...};
    define(names, {vector, type_of<Value>, sources, is_carried<Result>},
           {scalar, compares ? Type::none : type_of<Value>, sources, false, tests});
  }

  static void define_as(const std::string& names, bool tests) {
    define_as(names, tests, std::index_sequence_for<Sources...>());
  }
};

// If an instruction is written with one source too few, the last is VCC or SCC for a `bool`, and else the result.
template <class Function> void operation(const std::string& names, Function) {
  Operation<Function>::define_as(names, false);
}

// On the scalar unit, it also sets SCC if its result is not zero.
template <class Function> void tested_operation(const std::string& names, Function) {
  Operation<Function>::define_as(names, true);
}
