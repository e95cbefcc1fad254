#include "decode.h"

#include <algorithm>

#include "../instructions/table.h"

namespace {

// These are about timing and caches, of which the stand-in has neither. A barrier's wait does all of its work.
const std::vector<std::string> IDLE_PREFIXES = split(
    "s_wait s_nop v_nop s_delay_alu s_clause s_setprio s_set_inst_prefetch_distance s_barrier_signal s_dcache_ "
    "s_sendmsg(MSG_DEALLOC_VGPRS) buffer_inv buffer_wb buffer_gl global_inv global_wb", ' ');
// Their 16 bits, which LLVM prints as unsigned, are signed.
const std::vector<std::string> SHORT_CONSTANT_PREFIXES = split("s_movk_ s_addk_ s_mulk_ s_cmpk_", ' ');

bool starts_with_any(const std::string& name, const std::vector<std::string>& prefixes) {
  return std::ranges::any_of(prefixes, [&](const std::string& prefix) { return name.starts_with(prefix); });
}

bool is_short(Type type) { return type == Type::b16 || type == Type::f16; }

void select_result_half(Operand& result, bool is_high, bool keeps_rest) {
  result.select(is_high ? 16 : 0, 16);
  result.keeps_rest = keeps_rest;
}

Instruction in_steps(std::vector<Instruction> steps) { return {.execute = execute_steps, .steps = std::move(steps)}; }

// Both read their sources before either writes.
Instruction together(Instruction first, const Instruction& second) {
  const Instruction move = step("v_mov_b32", first.result, Operand::vector(SPARE));
  first.result = Operand::vector(SPARE);
  return in_steps({first, second, move});
}

// The step that brings a result into the range from 0 to 1.
Instruction clamping(const Operand& result) {
  const char* name = result.type == Type::f16 ? "clamp_f16" : result.type == Type::f32 ? "clamp_f32" : "clamp_f64";
  return step(name, result, result);
}

// One instruction that the table has, with its operands.
class Decoder {
 public:
  Decoder(Syntax& syntax, u32 first_word, const Target& target)
      : syntax(syntax), name(syntax.name), first_word(first_word), target(target) {
    instruction.immediate = i16(first_word);
  }

  Instruction decode() {
    instruction.writes_exec = name.starts_with("v_cmpx_");
    if (instruction.writes_exec) name.erase(name.find('x'), 1);
    if (name.starts_with("v_s_")) name.erase(0, 2);  // the vector unit's functions of scalar registers
    const bool is_packed = remove_part(name, "_pk");
    const bool clamps_float = take_clamp();
    take_operands();
    if (is_packed) return packed(clamps_float);

    if (name.starts_with("v_fma_mix")) take_mixed_precision();
    else take_halves();
    take_parts();
    return clamps_float ? in_steps({instruction, clamping(instruction.result)}) : instruction;
  }

 private:
  // An integer operation that saturates is another operation.
  bool take_clamp() {
    if (!syntax.take("clamp")) return false;
    const Type type = definition().result;
    if (type == Type::f16 || type == Type::f32 || type == Type::f64) return true;
    name += "_clamp";
    return false;
  }

  const Definition& definition() const {
    const Definition* found = find_definition(name);
    if (!found) syntax.refuse("the " + target.name + " instruction");
    return *found;
  }

  void take_operands() {
    const Definition& known = definition();
    instruction.execute = known.execute;
    instruction.tests_result = known.tests_result;
    const bool writes_exec_alone = instruction.writes_exec && target.is_rdna();
    if (known.result != Type::none && !writes_exec_alone) instruction.result = syntax.take_operand(known.result);
    if (known.has_carry) instruction.carry = syntax.take_operand(Type::mask);
    for (size_t number = 0; number < known.sources.size(); number++) {
      const Type type = known.sources[number];
      const bool is_implied = number + 1 == known.sources.size() && syntax.operands_left() == 0;
      Operand& source = instruction.sources[number];
      source = !is_implied ? syntax.take_operand(type) : type == Type::mask ? Operand::scalar(VCC) : instruction.result;
      source.type = type;
      if (starts_with_any(name, SHORT_CONSTANT_PREFIXES) && name.ends_with("_i32")) source.value = i16(source.value);
    }
    for (const char* in_immediate : {"hwreg", "gpr_idx", "offset"}) syntax.take(in_immediate);
    if (name.starts_with("v_permlane")) syntax.take("op_sel");  // which is there too, with another meaning
  }

  // Which half of a register each 16-bit operand is. gfx9 clears the other half of a low result.
  void take_halves() {
    const int sources = definition().sources.size();
    const u32 printed = syntax.take_bits("op_sel");
    // For many of RDNA's instructions this LLVM does not print those bits, which newer compilers set.
    const bool is_rdna_vop3 = target.is_rdna() && bit_field(first_word, 26, 6) == 0b110101;
    u32 is_high = bit_field(printed, 0, sources) | printed >> sources << 3;  // three sources, then the result
    if (is_rdna_vop3) is_high = bit_field(first_word, 11, 4);
    for (int number = 0; number < sources; number++) {
      Operand& source = instruction.sources[number];
      if (is_short(source.type) && is_high >> number & 1) source.select(16, 16);
    }
    Operand& result = instruction.result;
    const bool result_is_high = is_high >> 3 || result.first_bit;
    if (is_short(result.type)) select_result_half(result, result_is_high, result_is_high || target.is_rdna());
  }

  void take_mixed_precision() {
    const u32 is_half = syntax.take_bits("op_sel_hi"), is_high = syntax.take_bits("op_sel");
    for (int number = 0; number < 3; number++) {
      Operand& source = instruction.sources[number];
      source.is_half = is_half >> number & 1 && source.file != Operand::File::constant;
      if (source.is_half) source.select(16 * (is_high >> number & 1), 16);
    }
    if (is_short(instruction.result.type)) select_result_half(instruction.result, name == "v_fma_mixhi_f16", true);
  }

  // gfx9's SDWA encoding can name any byte or half of an operand, as in BYTE_2 or WORD_1.
  void take_part(const std::string& modifier, Operand& operand) {
    const std::string part = syntax.take(modifier).value_or("DWORD");
    if (part == "DWORD") return;
    const int bits = part.starts_with("BYTE") ? 8 : 16;
    operand.select(bits * (part.back() - '0'), bits);
  }

  void take_parts() {
    take_part("src0_sel", instruction.sources[0]);
    take_part("src1_sel", instruction.sources[1]);
    take_part("dst_sel", instruction.result);
    const std::optional<std::string> rest = syntax.take("dst_unused");
    if (rest == "UNUSED_SEXT") syntax.refuse(*rest);
    if (rest) instruction.result.keeps_rest = rest == "UNUSED_PRESERVE";
  }

  // The operation for one half of a packed instruction: of a register, or of a pair of them for 32-bit numbers.
  Instruction half(int which, u32 reads_high, u32 negates) const {
    Instruction half = instruction;
    const bool has_pairs = !is_short(half.result.type);
    if (has_pairs) half.result.index += which;
    else select_result_half(half.result, which, true);
    for (int number = 0; number < 3; number++) {
      Operand& source = half.sources[number];
      const bool is_high = reads_high >> number & 1;
      source.negated = negates >> number & 1;
      if (!has_pairs) source.select(16 * is_high, 16);
      else if (source.file == Operand::File::constant) source.value >>= 32 * is_high;
      else source.index += is_high;
    }
    return half;
  }

  Instruction packed(bool clamps_float) {
    const u32 low_reads_high = syntax.take_bits("op_sel"), high_reads_high = syntax.take_bits("op_sel_hi", 0b111);
    if (name == "v_mov_b32") {  // each half moves a source of its own
      const Instruction low = half(0, low_reads_high, 0);
      instruction.sources[0] = syntax.take_operand(Type::b32);
      return together(low, half(1, low_reads_high >> 1, 0));
    }
    const Instruction low = half(0, low_reads_high, syntax.take_bits("neg_lo"));
    const Instruction high = half(1, high_reads_high, syntax.take_bits("neg_hi"));
    if (!clamps_float) return together(low, high);
    return in_steps({together(low, high), clamping(low.result), clamping(high.result)});
  }

  Syntax& syntax;
  std::string name;
  const u32 first_word;
  const Target& target;
  Instruction instruction;
};

}  // namespace

Instruction decode(const std::string& text, u32 first_word, const Target& target) {
  if (const size_t join = text.find("::"); join != text.npos) {  // RDNA's dual issue
    const std::string first = text.substr(0, join), second = text.substr(join + 2);
    return together(decode(first, first_word, target), decode(second, first_word, target));
  }

  Syntax syntax(text);
  syntax.name += syntax.take("sendmsg").value_or("");
  if (starts_with_any(syntax.name, IDLE_PREFIXES)) return {.execute = [](Wave&, const Instruction&) {}};

  std::optional<Instruction> instruction = decode_memory(syntax);
  const bool crosses_lanes = remove_part(syntax.name, "_dpp");
  if (!instruction) instruction = Decoder(syntax, first_word, target).decode();
  if (crosses_lanes) instruction = decode_crossing(syntax, *instruction);
  syntax.require_all_taken();
  return *instruction;
}
