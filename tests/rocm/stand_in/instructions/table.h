// The instructions that the stand-in knows, by name. Each other file in this folder adds a family.
#pragma once

#include <optional>

#include "instruction.h"

// An instruction is written as its result, if it has one, then its carry, then its sources.
struct Definition {
  Execute execute;
  Type result = Type::none;
  std::vector<Type> sources = {};
  bool has_carry = false;
  bool tests_result = false;
};

// `names` are separated by spaces. One that begins with "s_" gets the definition for the scalar unit.
void define(const std::string& names, const Definition& for_vector, const Definition& for_scalar);
inline void define(const std::string& names, const Definition& definition) { define(names, definition, definition); }

const Definition* find_definition(const std::string& name);

// An instruction of one source, to be a step of another.
Instruction step(const std::string& name, const Operand& result, const Operand& source);

void define_integers();
void define_floats();
void define_comparisons();
void define_control();
void define_cross_lane();

// Puts the first source, crossed, in the spare register, and then executes the steps.
void execute_crossed(Wave& wave, const Instruction& instruction);

// Memory instructions have too many spellings to list, so the decoder puts them together from these.
Execute vector_load(int size_bytes);
Execute vector_store(int size_bytes);
void execute_scalar_load(Wave& wave, const Instruction& instruction);
void execute_atomic(Wave& wave, const Instruction& instruction);
Access::Combine find_atomic(const std::string& name);  // such as add_f32; null if there is none
