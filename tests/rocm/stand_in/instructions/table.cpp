#include "table.h"

#include <mutex>
#include <unordered_map>

#include "../device/wave.h"

namespace {

std::unordered_map<std::string, Definition> definitions;

void define_all() {
  define_integers();
  define_floats();
  define_comparisons();
  define_control();
  define_cross_lane();
}

}  // namespace

void define(const std::string& names, const Definition& for_vector, const Definition& for_scalar) {
  for (const std::string& name : split(names, ' '))
    definitions.emplace(name, name.starts_with("s_") ? for_scalar : for_vector);
}

const Definition* find_definition(const std::string& name) {
  static std::once_flag once;
  std::call_once(once, define_all);
  const auto found = definitions.find(name);
  return found == definitions.end() ? nullptr : &found->second;
}

Instruction step(const std::string& name, const Operand& result, const Operand& source) {
  return {.execute = find_definition(name)->execute, .result = result, .sources = {source}};
}

void execute_steps(Wave& wave, const Instruction& instruction) {
  for (const Instruction& step : instruction.steps) step.execute(wave, step);
}
