// DPP. A row is 16 lanes, and a bank is the same four lanes of each row.
#include "../instructions/table.h"
#include "decode.h"

namespace {

constexpr int NONE = -1;

int within_row(int lane, int place) { return place < 0 || place > 15 ? NONE : (lane & ~15) + place; }

// The last lane of the row or of the half before.
int broadcast(int lane, int last) { return lane <= last ? NONE : (lane & ~last) - 1; }

// By modifier, the lane that a lane reads, given the modifier's number.
const std::map<std::string, int (*)(int lane, int number)> PATTERNS = {
    {"row_shl", [](int lane, int by) { return within_row(lane, lane % 16 + by); }},
    {"row_shr", [](int lane, int by) { return within_row(lane, lane % 16 - by); }},
    {"row_ror", [](int lane, int by) { return within_row(lane, (lane - by) & 15); }},
    {"row_share", within_row},
    {"row_newbcast", within_row},
    {"row_xmask", [](int lane, int mask) { return lane ^ mask; }},
    {"row_mirror", [](int lane, int) { return lane ^ 15; }},
    {"row_half_mirror", [](int lane, int) { return lane ^ 7; }},
    {"row_bcast", broadcast},
    {"wave_shl", [](int lane, int) { return lane == 63 ? NONE : lane + 1; }},
    {"wave_shr", [](int lane, int) { return lane == 0 ? NONE : lane - 1; }},
    {"wave_rol", [](int lane, int) { return (lane + 1) & 63; }},
    {"wave_ror", [](int lane, int) { return (lane - 1) & 63; }},
};

std::vector<int> take_sources(Syntax& syntax) {
  std::vector<int> sources;
  if (const std::optional<std::string> list = syntax.take("quad_perm"))
    for (int lane = 0; lane < 64; lane++) sources.push_back((lane & ~3) + (*list)[2 * (lane & 3) + 1] - '0');
  for (const auto& [modifier, source_of] : PATTERNS)
    if (const std::optional<std::string> number = syntax.take(modifier))
      for (int lane = 0; lane < 64; lane++) sources.push_back(source_of(lane, std::atoi(number->c_str())));
  return sources;
}

}  // namespace

Instruction decode_crossing(Syntax& syntax, Instruction plain) {
  Crossing crossing = {.sources = take_sources(syntax), .enabled = 0};
  const bool is_simple = plain.steps.empty() && !plain.writes_exec && !plain.sources[0].is_wide();
  if (crossing.sources.empty() || !is_simple) syntax.refuse("the form of DPP");
  const u64 rows = syntax.take_number("row_mask"), banks = syntax.take_number("bank_mask");
  for (int lane = 0; lane < 64; lane++) crossing.enabled |= (rows >> lane / 16 & banks >> lane % 16 / 4 & 1) << lane;
  crossing.missing_is_zero = syntax.take("bound_ctrl").has_value();
  crossing.reads_inactive = syntax.take_number("fi");

  const Operand source = plain.sources[0];
  plain.sources[0].index = SPARE;
  return {.execute = execute_crossed, .sources = {source}, .crossing = crossing, .steps = {plain}};
}
