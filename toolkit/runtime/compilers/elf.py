"""The little that is read from a compiler's output: an ELF file's notes, and its thread-local variables."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

_SYMBOL_TABLE, _NOTES = 2, 7
_THREAD_LOCAL = 6


class _Section(NamedTuple):
    """Part of a section's header, with its contents."""

    kind: int
    link: int  # for a symbol table, the section that holds its names
    data: bytes


def _sections(code: bytes) -> list[_Section]:
    (table,) = struct.unpack_from("<Q", code, 0x28)
    entry_bytes, count = struct.unpack_from("<HH", code, 0x3A)
    headers = (struct.unpack_from("<IIQQQQI", code, table + number * entry_bytes) for number in range(count))
    return [_Section(kind, link, code[at : at + size]) for _, kind, _, _, at, size, link in headers]


def notes(code: bytes) -> Iterator[tuple[int, bytes]]:
    """Each note's type and contents."""
    for section in _sections(code):
        at = 0
        while section.kind == _NOTES and at < len(section.data):
            name_bytes, payload_bytes, note = struct.unpack_from("<III", section.data, at)
            at += 12 + (name_bytes + 3) // 4 * 4
            yield note, section.data[at : at + payload_bytes]
            at += (payload_bytes + 3) // 4 * 4


def thread_local_sizes(code: bytes) -> dict[str, int]:
    """In bytes, by mangled name."""
    sections = _sections(code)
    table = next(section for section in sections if section.kind == _SYMBOL_TABLE)
    names = sections[table.link].data
    return {
        names[name : names.index(0, name)].decode(): size
        for name, info, _, _, _, size in struct.iter_unpack("<IBBHQQ", table.data)
        if info & 15 == _THREAD_LOCAL
    }
