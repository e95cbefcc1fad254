// From LLVM's text of an instruction to something that a wave can execute.
#pragma once

#include "syntax.h"

// `first_word` is the instruction's own, for the fields that LLVM prints as names.
Instruction decode(const std::string& text, u32 first_word, const Target& target);

// Nothing if it is not a load, a store or an atomic operation.
std::optional<Instruction> decode_memory(Syntax& syntax);

// The instruction with the DPP modifiers that are left in `syntax`.
Instruction decode_crossing(Syntax& syntax, Instruction plain);
