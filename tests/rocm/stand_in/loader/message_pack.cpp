#include "message_pack.h"

namespace {

u64 big_endian(const u8*& cursor, int size_bytes) {
  u64 value = 0;
  for (int byte = 0; byte < size_bytes; byte++) value = value << 8 | *cursor++;
  return value;
}

Packed text_of(const u8*& cursor, u64 length) {
  cursor += length;
  return {.text = std::string(cursor - length, cursor)};
}

Packed items_of(const u8*& cursor, u64 count) {
  Packed packed;
  for (u64 item = 0; item < count; item++) packed.items.push_back(Packed::read(cursor));
  return packed;
}

}  // namespace

Packed Packed::read(const u8*& cursor) {
  const u8 tag = *cursor++;
  switch (tag) {
    case 0x00 ... 0x7f: return {.number = tag};
    case 0x80 ... 0x8f: return items_of(cursor, 2 * (tag - 0x80));
    case 0x90 ... 0x9f: return items_of(cursor, tag - 0x90);
    case 0xa0 ... 0xbf: return text_of(cursor, tag - 0xa0);
    case 0xc2 ... 0xc3: return {.number = tag == 0xc3};
    case 0xcc ... 0xcf: return {.number = big_endian(cursor, 1 << (tag - 0xcc))};
    case 0xd9 ... 0xdb: return text_of(cursor, big_endian(cursor, 1 << (tag - 0xd9)));
    case 0xdc: return items_of(cursor, big_endian(cursor, 2));
    case 0xde: return items_of(cursor, 2 * big_endian(cursor, 2));
    default: stop_at_unknown("the MessagePack tag " + std::to_string(tag));
  }
}

const Packed& Packed::operator[](const std::string& key) const {
  static const Packed missing;
  for (size_t at = 0; at < items.size(); at += 2)
    if (items[at].text == key) return items[at + 1];
  return missing;
}
