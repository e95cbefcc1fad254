#include "common.h"

#include <cstdio>
#include <cstdlib>

// Not a signal, so that it cannot be taken for a device fault.
constexpr int UNKNOWN_EXIT_STATUS = 86;

void stop_at_unknown(const std::string& what) {
  const std::string line = "The ROCm stand-in does not know " + what + "\n";
  std::fputs(line.c_str(), stderr);
  // A worker's death becomes a crashed row, which a test may expect. This file lets pytest tell the two apart.
  const char* log_path = std::getenv("STAND_IN_LOG");
  if (std::FILE* log = log_path ? std::fopen(log_path, "a") : nullptr) {
    std::fputs(line.c_str(), log);
    std::fclose(log);
  }
  std::_Exit(UNKNOWN_EXIT_STATUS);
}

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> pieces(1);
  for (char letter : text) {
    if (letter != separator) pieces.back() += letter;
    else if (!pieces.back().empty()) pieces.emplace_back();
  }
  if (pieces.back().empty()) pieces.pop_back();
  return pieces;
}

Target Target::named(const std::string& name) {
  const Target targets[] = {
      {"gfx90a", ":sramecc+:xnack-", 9, 0},
      {"gfx942", ":sramecc+:xnack-", 9, 4},
      {"gfx1100", "", 11, 0},
      {"gfx1201", "", 12, 0},
  };
  for (const Target& target : targets)
    if (target.name == name) return target;
  stop_at_unknown("the GPU " + name + ": it has gfx90a, gfx942, gfx1100 and gfx1201");
}
