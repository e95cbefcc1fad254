// A module's machine code. LLVM disassembles each instruction when a wave first gets to it, and it is decoded once.
#pragma once

#include <memory>
#include <span>

#include "../instructions/instruction.h"

class Code {
 public:
  Code(std::span<const u8> image, const Target& target) : image(image), target(target), decoded(image.size() / 4) {}

  const Instruction& at(u64 address) {
    const u64 word = (address - u64(image.data())) / 4;
    return word < decoded.size() && decoded[word] ? *decoded[word] : read(address);
  }

 private:
  const Instruction& read(u64 address);

  std::span<const u8> image;
  const Target& target;
  std::vector<std::unique_ptr<Instruction>> decoded;  // by word
};
