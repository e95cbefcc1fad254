// An instruction, decoded once into a function and its operands.
#pragma once

#include "../common.h"

struct Wave;
struct Instruction;
using Execute = void (*)(Wave&, const Instruction&);

// Scalar registers with names. The numbers are the stand-in's own.
enum : int { VCC = 106, TTMP = 108, M0 = 124, EXEC = 126, FLAT_SCRATCH = 128, SCALAR_REGISTERS = 130 };
// Vector registers: one that no program sees, for the steps of an instruction, and the first accumulator.
enum : int { SPARE = -1, ACCUMULATORS = 256 };

// A flat address with one of these high words is in LDS, or in the lane's scratch memory.
constexpr u64 LDS_APERTURE = 0x10000000, SCRATCH_APERTURE = 0x20000000;

// As far as it changes how an operand is read. A mask has a bit for each lane.
enum class Type : u8 { none, mask, b16, f16, b32, f32, b64, i64, f64 };

struct Operand {
  enum class File : u8 { nowhere, constant, scalar, vector };

  File file = File::nowhere;  // which reads as zero, and drops what is written
  Type type = Type::none;
  int index = 0;
  u64 value = 0;  // of a constant

  // Part of a register, if `bits` is not 0.
  u8 first_bit = 0, bits = 0;
  bool is_signed = false;   // a source
  bool is_half = false;     // a source that is widened to f32
  bool keeps_rest = false;  // a result
  bool absolute = false, negated = false;

  static Operand scalar(int index) { return {.file = File::scalar, .index = index}; }
  static Operand vector(int index) { return {.file = File::vector, .index = index}; }
  bool is_wide() const { return type >= Type::b64; }
  bool is_modified() const { return bits || absolute || negated; }
  void select(int first, int count) { first_bit = first, bits = count; }
};

// What a load, a store or an atomic operation does.
struct Access {
  enum class Space : u8 { global, flat, lds, scratch, scratch_buffer };
  using Combine = u64 (*)(u64 old, u64 value, u64 expected);

  Space space = Space::global;
  int size_bytes = 4;
  bool is_signed = false;
  Operand address, base;  // they add up
  int places = 1;         // two for LDS's paired forms
  i64 offsets[2] = {};
  Combine combine = nullptr;
};

// DPP: the first source comes from other lanes.
struct Crossing {
  std::vector<int> sources;  // by lane, and -1 for none
  u64 enabled = ~0ull;
  bool missing_is_zero = false;  // otherwise a lane with no source, or an inactive one, is left as it was
  bool reads_inactive = false;
};

struct Instruction {
  Execute execute = nullptr;
  int size_bytes = 0;
  Operand result, carry, sources[3];
  i32 immediate = 0;
  bool tests_result = false;  // SCC says whether it is other than zero
  bool writes_exec = false;
  Access access;
  Crossing crossing;
  std::vector<Instruction> steps;  // of an instruction that is made of simpler ones
  std::string text;
};

void execute_steps(Wave& wave, const Instruction& instruction);
