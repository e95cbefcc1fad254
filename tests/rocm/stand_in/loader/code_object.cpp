#include "code_object.h"

#include <elf.h>

#include <algorithm>

#include "message_pack.h"

namespace {

constexpr u32 ABSOLUTE_RELOCATION = 3, RELATIVE_RELOCATION = 13, METADATA_NOTE = 32;
// The disassembler, and a wide scalar load, may read past the last byte in use.
constexpr size_t PADDING_BYTES = 64;

struct Elf {
  const u8* file;

  const Elf64_Ehdr& header() const { return *reinterpret_cast<const Elf64_Ehdr*>(file); }
  template <class T> std::span<const T> array(u64 offset, u64 count) const {
    return {reinterpret_cast<const T*>(file + offset), count};
  }
  auto segments() const { return array<Elf64_Phdr>(header().e_phoff, header().e_phnum); }
  auto sections() const { return array<Elf64_Shdr>(header().e_shoff, header().e_shnum); }
  template <class T> auto entries(const Elf64_Shdr& section) const {
    return array<T>(section.sh_offset, section.sh_size / sizeof(T));
  }
};

std::vector<u8> image_of(const Elf& elf) {
  std::vector<u8> image;
  for (const Elf64_Phdr& segment : elf.segments()) {
    if (segment.p_type != PT_LOAD) continue;
    image.resize(std::max(image.size(), segment.p_vaddr + segment.p_memsz + PADDING_BYTES));
    std::memcpy(&image[segment.p_vaddr], elf.file + segment.p_offset, segment.p_filesz);
  }
  return image;
}

void relocate(const Elf& elf, const Elf64_Shdr& section, u8* image) {
  const auto symbols = elf.entries<Elf64_Sym>(elf.sections()[section.sh_link]);
  for (const Elf64_Rela& relocation : elf.entries<Elf64_Rela>(section)) {
    const u32 type = ELF64_R_TYPE(relocation.r_info);
    u8* place = image + relocation.r_addend;
    if (type == ABSOLUTE_RELOCATION) place += symbols[ELF64_R_SYM(relocation.r_info)].st_value;
    else if (type != RELATIVE_RELOCATION) stop_at_unknown("the relocation type " + std::to_string(type));
    write_at(image + relocation.r_offset, place);
  }
}

std::map<std::string, std::span<u8>> variables_of(const Elf& elf, const Elf64_Shdr& section, u8* image) {
  const char* names = reinterpret_cast<const char*>(elf.file + elf.sections()[section.sh_link].sh_offset);
  std::map<std::string, std::span<u8>> variables;
  for (const Elf64_Sym& symbol : elf.entries<Elf64_Sym>(section))
    if (ELF64_ST_TYPE(symbol.st_info) == STT_OBJECT)
      variables[names + symbol.st_name] = {image + symbol.st_value, symbol.st_size};
  return variables;
}

Packed metadata_of(const u8* note) {
  const auto header = read_at<Elf64_Nhdr>(note);
  if (header.n_type != METADATA_NOTE) stop_at_unknown("the ELF note type " + std::to_string(header.n_type));
  const u8* payload = note + sizeof header + (header.n_namesz + 3) / 4 * 4;
  return Packed::read(payload);
}

Kernel kernel_of(const Packed& metadata, const u8* descriptor) {
  Kernel kernel = {
      .descriptor = reinterpret_cast<const Descriptor*>(descriptor),
      .vector_registers = u32(metadata[".vgpr_count"].number),
      .accumulators = u32(metadata[".agpr_count"].number),
      .max_block_size = u32(metadata[".max_flat_workgroup_size"].number),
  };
  for (const Packed& each : metadata[".args"].items)
    kernel.parameters.push_back({each[".value_kind"].text, u32(each[".offset"].number), u32(each[".size"].number)});
  return kernel;
}

}  // namespace

bool CodeObject::is_one(const u8* file) {
  return std::memcmp(file, ELFMAG, SELFMAG) == 0 && Elf{file}.header().e_machine == EM_AMDGPU;
}

CodeObject::CodeObject(const u8* file) {
  const Elf elf{file};
  image = image_of(elf);
  Packed metadata;
  for (const Elf64_Shdr& section : elf.sections()) {
    if (section.sh_type == SHT_RELA) relocate(elf, section, image.data());
    if (section.sh_type == SHT_DYNSYM) variables = variables_of(elf, section, image.data());
    if (section.sh_type == SHT_NOTE) metadata = metadata_of(file + section.sh_offset);
  }
  const std::string& triple = metadata["amdhsa.target"].text;
  target = triple.substr(triple.find("gfx"));
  for (const Packed& each : metadata["amdhsa.kernels"].items)
    kernels[each[".name"].text] = kernel_of(each, variables.at(each[".symbol"].text).data());
}
