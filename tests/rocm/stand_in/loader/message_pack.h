// As much of MessagePack as a code object's metadata uses.
#pragma once

#include "../common.h"

struct Packed {
  u64 number = 0;
  std::string text;
  std::vector<Packed> items;  // a map's alternate between keys and values

  // Reads one value, and leaves `cursor` after it.
  static Packed read(const u8*& cursor);
  // A map's value. A missing one is zero and empty.
  const Packed& operator[](const std::string& key) const;
};
