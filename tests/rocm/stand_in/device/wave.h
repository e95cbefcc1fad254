// A wave's registers, and how operands are read from them and written to them.
#pragma once

#include <span>

#include "../instructions/instruction.h"

class Code;
class Device;
class KernelMemory;

// A vector register: a word for each lane.
struct alignas(32) Register {
  u32 lanes[64];

  operator u32*() { return lanes; }
  operator const u32*() const { return lanes; }
};

// Thrown by a kernel that aborts.
struct Trap {};

struct Wave {
  enum class State { running, asleep, at_barrier, ended };
  static constexpr u32 DENORMAL_BITS = 0xf0, F32_DENORMAL_BITS = 0x30;  // of `float_mode`

  Device* device;
  Code* code;
  KernelMemory* memory;
  int compute_unit;
  int size;

  State state;
  u64 pc;
  bool scc;
  u32 float_mode;
  u32 indexed_operands;  // a bit for each source, then one for the result
  u32 scalars[SCALAR_REGISTERS];
  Register* vectors;  // into `vector_file`, after the spare one
  std::vector<Register> vector_file;
  std::vector<u8> scratch;  // lane after lane
  std::span<u8> lds;

  // Until it has to wait, and for at most this many instructions.
  void run(int instructions);

  // RDNA's disassembly names only a mask's low half, so its width goes by the wave's size.
  u64 mask(int index) const { return scalars[index] | (size == 64 ? u64(scalars[index + 1]) << 32 : 0); }
  void set_mask(int index, u64 lanes);

  // An operand that is the same in all lanes.
  u64 read(const Operand& source) const;
  void write(const Operand& result, u64 value);

  // One word of an operand, in every lane. It is put in `room` unless a register holds it as it is.
  const u32* read_lanes(const Operand& source, int word, Register& room) const;
  // These change the active lanes alone. A vote is 0 or 1.
  void write_lanes(const Operand& result, int word, const u32* values);
  void write_votes(const Operand& result, const u32* votes, bool also_to_exec);

  // The register that lies M0 places further on.
  Operand indexed(Operand operand) const;

 private:
  bool flushes(const Operand& operand) const { return operand.type == Type::f32 && !(float_mode & F32_DENORMAL_BITS); }
  u32 modified(const Operand& source, int word, u32 value) const;
  void execute_indexed(const Instruction& instruction);
};
