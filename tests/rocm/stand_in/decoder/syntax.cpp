#include "syntax.h"

#include <cctype>
#include <cstdio>
#include <cstdlib>

using File = Operand::File;

namespace {

const std::map<std::string, int> NAMED_SCALARS = {
    {"vcc", VCC},   {"vcc_lo", VCC},   {"vcc_hi", VCC + 1},   {"m0", M0},
    {"exec", EXEC}, {"exec_lo", EXEC}, {"exec_hi", EXEC + 1}, {"flat_scratch_lo", FLAT_SCRATCH},
    {"flat_scratch_hi", FLAT_SCRATCH + 1},
};
const std::map<std::string, Operand> FIRST_OF_FILE = {
    {"v", Operand::vector(0)},
    {"a", Operand::vector(ACCUMULATORS)},
    {"s", Operand::scalar(0)},
    {"ttmp", Operand::scalar(TTMP)},
};

// Split at spaces and commas, but not within brackets.
std::vector<std::string> words_of(std::string text) {
  int depth = 0;
  for (char& letter : text) {
    depth += (letter == '(' || letter == '[') - (letter == ')' || letter == ']');
    if (depth == 0 && (letter == ' ' || letter == ',')) letter = '\t';
  }
  return split(text, '\t');
}

// Takes off an opening such as "sext(", with the character that closes it.
bool unwrap(std::string& word, const std::string& opening) {
  if (!word.starts_with(opening)) return false;
  word = word.substr(opening.size(), word.size() - opening.size() - 1);
  return true;
}

bool is_number(const std::string& word) { return std::isdigit(word[word[0] == '-']); }

u64 real_bits(f64 value, Type type) {
  if (type >= Type::b64) return to_bits(value);
  return type == Type::f16 ? to_bits(f16(value)) : to_bits(f32(value));
}

// LLVM prints the hardware's own constants in decimal, and a word that follows the instruction in hexadecimal.
u64 number_bits(const std::string& word, Type type) {
  if (word.find('.') != word.npos) return real_bits(std::strtod(word.c_str(), nullptr), type);
  const u64 value = std::strtoull(word.c_str(), nullptr, 0);
  const bool is_literal_word = word.starts_with("0x") && value == u32(value);
  if (is_literal_word && type == Type::f64) return value << 32;
  if (is_literal_word && type == Type::i64) return sign_extend(value, 32);
  return value;
}

// Such as v3, s[4:5] or v1.h.
std::optional<Operand> register_named(const std::string& word) {
  if (NAMED_SCALARS.contains(word)) return Operand::scalar(NAMED_SCALARS.at(word));
  const size_t letters = word.find_first_of("[0123456789");
  if (letters == word.npos || !FIRST_OF_FILE.contains(word.substr(0, letters))) return std::nullopt;
  Operand operand = FIRST_OF_FILE.at(word.substr(0, letters));
  operand.index += std::atoi(&word[letters + (word[letters] == '[')]);
  if (word.ends_with(".l")) operand.select(0, 16);
  if (word.ends_with(".h")) operand.select(16, 16);
  return operand;
}

std::optional<Operand> bare_operand(const std::string& word, Type type) {
  if (word == "off" || word == "null") return Operand();
  if (word == "src_shared_base") return Operand{.file = File::constant, .value = LDS_APERTURE << 32};
  if (word == "src_private_base") return Operand{.file = File::constant, .value = SCRATCH_APERTURE << 32};
  if (is_number(word)) return Operand{.file = File::constant, .value = number_bits(word, type)};
  return register_named(word);
}

std::optional<Operand> operand_named(std::string word, Type type) {
  const bool has_minus = word[0] == '-' && !is_number(word);
  if (has_minus) word.erase(0, 1);
  const bool negated = has_minus || unwrap(word, "neg(");
  const bool absolute = unwrap(word, "|");
  const bool is_signed = unwrap(word, "sext(");
  std::optional<Operand> operand = bare_operand(word, type);
  if (operand) {
    operand->type = type;
    operand->negated = negated;
    operand->absolute = absolute;
    operand->is_signed = is_signed;
  }
  return operand;
}

}  // namespace

bool remove_part(std::string& text, const std::string& part) {
  const size_t at = text.find(part);
  if (at != text.npos) text.erase(at, part.size());
  return at != text.npos;
}

Syntax::Syntax(const std::string& text) : text(text) {
  for (std::string& word : words_of(text)) {
    if (name.empty()) {
      name = word;
    } else if (operand_named(word, Type::b32)) {
      operands.push_back(word);
    } else {
      const size_t length = word.find_first_of(":(");
      modifiers[word.substr(0, length)] = length == word.npos ? "" : word.substr(length + (word[length] == ':'));
    }
  }
  // The last two mean "no carry" and "a number wins over a NaN", which older generations leave unsaid.
  for (const char* part : {"_e32", "_e64", "_sdwa", "_dual", "_nc", "_num"}) remove_part(name, part);
}

Operand Syntax::take_operand(Type type) {
  if (operands.empty()) refuse("the operands");
  const Operand operand = *operand_named(operands.front(), type);
  operands.pop_front();
  return operand;
}

int Syntax::next_words() const {
  int first = 0, last = 0;
  if (!operands.empty()) std::sscanf(operands.front().c_str(), "%*[a-z][%d:%d]", &first, &last);
  return last - first + 1;
}

std::optional<std::string> Syntax::take(const std::string& modifier) {
  const auto found = modifiers.extract(modifier);
  return found ? std::optional(found.mapped()) : std::nullopt;
}

i64 Syntax::take_number(const std::string& modifier) {
  return std::strtoll(take(modifier).value_or("0").c_str(), nullptr, 0);
}

u32 Syntax::take_bits(const std::string& modifier, u32 otherwise) {
  const std::optional<std::string> list = take(modifier);
  if (!list) return otherwise;
  u32 bits = 0;
  for (size_t item = 0; 2 * item + 1 < list->size(); item++) bits |= ((*list)[2 * item + 1] == '1') << item;
  return bits;
}

void Syntax::require_all_taken() const {
  if (!modifiers.empty()) refuse("the modifier " + modifiers.begin()->first);
  if (!operands.empty()) refuse("the operand " + operands.front());
}

void Syntax::refuse(const std::string& what) const { stop_at_unknown(what + " in `" + text + "`"); }
