// A memory instruction's name is a list of words, such as global_load_d16_hi_u8, and each word is read for itself.
#include <algorithm>

#include "../instructions/table.h"
#include "decode.h"

using Space = Access::Space;

namespace {

const std::map<std::string, Space> SPACES = {
    {"s", Space::global}, {"global", Space::global},   {"flat", Space::flat},
    {"ds", Space::lds},   {"scratch", Space::scratch}, {"buffer", Space::scratch_buffer},
};
// An older or longer word, and the words that say the same.
const std::map<std::string, std::string> SYNONYMS = {
    {"read", "load"},      {"read2", "load 2addr"},   {"read2st64", "load 2addr stride64"},
    {"write", "store"},    {"write2", "store 2addr"}, {"write2st64", "store 2addr stride64"},
    {"wrxchg", "swap"},    {"storexchg", "swap"},     {"cmpstore", "cmpswap"},
    {"umin", "min"},       {"umax", "max"},           {"smin", "min signed"},
    {"smax", "max signed"}, {"byte", "b8"},           {"ubyte", "u8"},
    {"sbyte", "i8"},       {"short", "b16"},          {"ushort", "u16"},
    {"sshort", "i16"},     {"dword", "b32"},          {"dwordx2", "b64"},
    {"dwordx3", "b96"},    {"dwordx4", "b128"},       {"dwordx8", "b256"},
    {"dwordx16", "b512"},  {"x2", "b64"},             {"atomic", ""},
};

class MemoryDecoder {
 public:
  MemoryDecoder(Syntax& syntax, const std::vector<std::string>& name) : syntax(syntax), is_scalar(name[0] == "s") {
    access.space = SPACES.at(name[0]);
    for (size_t at = 1; at < name.size(); at++)
      for (const std::string& word : split(SYNONYMS.contains(name[at]) ? SYNONYMS.at(name[at]) : name[at], ' '))
        words.push_back(word);
  }

  Instruction decode() {
    const std::string action = words.front();
    words.erase(words.begin());
    take_type();
    take_offsets();
    if (action == "load") decode_load();
    else if (action == "store") decode_store();
    else decode_atomic(action);
    if (!words.empty()) syntax.refuse("the instruction");
    for (const char* for_caches : {"glc", "slc", "dlc", "sc0", "sc1", "nt", "th", "scope"}) syntax.take(for_caches);
    return instruction;
  }

 private:
  bool take_word(const std::string& word) { return std::erase(words, word); }

  // Such as u8 or f64. gfx9 leaves it out of atomic operations on 32 bits.
  void take_type() {
    const auto is_type = [](const std::string& word) { return std::strchr("buif", word[0]) && std::isdigit(word[1]); };
    if (const auto type = std::ranges::find_if(words, is_type); type != words.end()) {
      kind = (*type)[0] == 'b' ? 'u' : (*type)[0];
      access.size_bytes = std::stoi(type->substr(1)) / 8;
      words.erase(type);
    }
    if (take_word("signed")) kind = 'i';
    access.is_signed = kind == 'i';
  }

  void take_offsets() {
    if (!take_word("2addr")) {
      access.offsets[0] = syntax.take_number("offset");
      return;
    }
    const int unit_bytes = access.size_bytes * (take_word("stride64") ? 64 : 1);
    access.places = 2;
    access.offsets[0] = syntax.take_number("offset0") * unit_bytes;
    access.offsets[1] = syntax.take_number("offset1") * unit_bytes;
  }

  Operand take_register() { return syntax.take_operand(syntax.next_words() == 2 ? Type::b64 : Type::b32); }

  // The operands after the result: the address, the data, and for most spaces a base. A buffer's data comes first.
  void take_address_and_data(int data_operands) {
    const bool is_buffer = access.space == Space::scratch_buffer;
    if (!is_buffer) access.address = take_register();
    for (int number = 0; number < data_operands; number++)
      instruction.sources[number] = syntax.take_operand(access.size_bytes == 8 ? Type::b64 : Type::b32);
    if (is_buffer) {
      access.address = take_register();
      syntax.take_operand(Type::b32);  // the buffer, which compiled HIP uses for scratch memory alone
      syntax.take("offen");
    }
    if (syntax.operands_left()) access.base = take_register();
    if (access.base.file == Operand::File::constant) access.base.type = Type::b64;  // it may be negative
  }

  // A 16-bit value may have half of a register.
  void take_half(Operand& operand) {
    if (!take_word("d16")) return;
    operand.select(take_word("hi") ? 16 : 0, 16);
    operand.keeps_rest = true;
  }

  void decode_load() {
    instruction.execute = is_scalar ? execute_scalar_load : vector_load(access.size_bytes);
    instruction.result = syntax.take_operand(Type::b32);
    take_half(instruction.result);
    take_address_and_data(0);
  }

  void decode_store() {
    instruction.execute = vector_store(access.size_bytes);
    take_address_and_data(access.places);
    take_half(instruction.sources[0]);
  }

  void decode_atomic(std::string operation) {
    const bool expected_comes_first = operation == "cmpst";
    if (expected_comes_first) operation = "cmpswap";
    instruction.execute = execute_atomic;
    access.combine = find_atomic(operation + "_" + kind + std::to_string(8 * access.size_bytes));
    if (!access.combine || access.space == Space::scratch_buffer) syntax.refuse("the instruction");

    const bool is_lds = access.space == Space::lds, compares = operation == "cmpswap";
    const size_t inputs = access.space == Space::flat ? 2 : 3;
    const bool returns = is_lds ? take_word("rtn") : syntax.operands_left() > inputs;
    if (returns) instruction.result = syntax.take_operand(Type::b32);
    take_address_and_data(is_lds && compares ? 2 : 1);

    auto& [value, expected, _] = instruction.sources;
    if (expected_comes_first) std::swap(value, expected);
    if (compares && !is_lds) {  // one operand holds both
      expected = value;
      expected.index += access.size_bytes / 4;
    }
  }

  Syntax& syntax;
  const bool is_scalar;
  std::vector<std::string> words;  // of the name, that are still to be taken
  char kind = 'u';
  Instruction instruction;
  Access& access = instruction.access;
};

}  // namespace

std::optional<Instruction> decode_memory(Syntax& syntax) {
  const std::vector<std::string> name = split(syntax.name, '_');
  const bool has_a_space = name[0] == "s" ? name[1] == "load" : SPACES.contains(name[0]);
  if (!has_a_space || find_definition(syntax.name)) return std::nullopt;
  return MemoryDecoder(syntax, name).decode();
}
