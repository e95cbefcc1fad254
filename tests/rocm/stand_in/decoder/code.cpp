#include "code.h"

#include <map>
#include <mutex>

#include "../device/memory.h"
#include "decode.h"

// From the LLVM that hipRTC uses.
extern "C" {
void LLVMInitializeAMDGPUTargetInfo();
void LLVMInitializeAMDGPUTargetMC();
void LLVMInitializeAMDGPUDisassembler();
void* LLVMCreateDisasmCPU(const char* triple, const char* cpu, void* info, int tag, void* get_info, void* look_up);
size_t LLVMDisasmInstruction(void* reader, const u8* bytes, u64 size_bytes, u64 pc, char* text, size_t text_bytes);
}

namespace {

constexpr int LONGEST_INSTRUCTION_BYTES = 20;

struct Disassembly {
  std::string text;
  int size_bytes;
};

Disassembly disassemble(const u8* bytes, const Target& target) {
  static std::mutex lock;
  static std::map<std::string, void*> readers;
  const std::lock_guard held(lock);
  void*& reader = readers[target.name];
  if (!reader) {
    LLVMInitializeAMDGPUTargetInfo();
    LLVMInitializeAMDGPUTargetMC();
    LLVMInitializeAMDGPUDisassembler();
    reader = LLVMCreateDisasmCPU("amdgcn-amd-amdhsa", target.name.c_str(), nullptr, 0, nullptr, nullptr);
  }
  char text[512];
  const int size_bytes = LLVMDisasmInstruction(reader, bytes, LONGEST_INSTRUCTION_BYTES, 0, text, sizeof text);
  if (size_bytes == 0) stop_at_unknown("the " + target.name + " machine word " + std::to_string(read_at<u32>(bytes)));
  return {text + std::strspn(text, " \t"), size_bytes};
}

// Newer compilers use the high halves of RDNA's registers. This LLVM prints v3.h as v131, with a complaint.
std::string with_high_halves(std::string text) {
  const std::string ending = "_32_Lo128' register class*/";
  for (size_t at; (at = text.find(ending)) != text.npos;) {
    const size_t start = text.rfind('v', text.rfind("/*", at)) + 1;
    text.replace(start, at + ending.size() - start, std::to_string(std::atoi(&text[start]) - 128) + ".h");
  }
  return text;
}

}  // namespace

const Instruction& Code::read(u64 address) {
  const u64 offset = address - u64(image.data());
  if (offset > image.size() - LONGEST_INSTRUCTION_BYTES) memory_fault("code", address, "a jump");
  const auto [text, size_bytes] = disassemble(&image[offset], target);
  std::unique_ptr<Instruction>& instruction = decoded[offset / 4];
  instruction = std::make_unique<Instruction>(decode(with_high_halves(text), read_at<u32>(&image[offset]), target));
  instruction->size_bytes = size_bytes;
  instruction->text = text;
  return *instruction;
}
