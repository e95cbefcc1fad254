// A line of assembly, taken apart. The decoder takes each piece that it understands, and none may be left.
#pragma once

#include <deque>
#include <map>
#include <optional>

#include "../instructions/instruction.h"

class Syntax {
 public:
  explicit Syntax(const std::string& text);

  std::string name;  // without what only tells its encoding

  size_t operands_left() const { return operands.size(); }
  // The next operand. Its type decides what a number in it means.
  Operand take_operand(Type type);
  // How many registers the next operand names.
  int next_words() const;

  // A modifier is written as `name`, `name:value` or `name(value)`.
  std::optional<std::string> take(const std::string& modifier);
  i64 take_number(const std::string& modifier);
  // A list such as [0,1,1], with its first item as the lowest bit.
  u32 take_bits(const std::string& modifier, u32 otherwise = 0);

  void require_all_taken() const;
  [[noreturn]] void refuse(const std::string& what) const;

 private:
  std::string text;
  std::deque<std::string> operands;
  std::map<std::string, std::string> modifiers;
};

// Takes out the first `part`, and says whether there was one.
bool remove_part(std::string& text, const std::string& part);
