"""The user's file and line for an instruction, from the line tables in a module of LLVM's text form."""

import re
from collections.abc import Iterator

_NODE = re.compile(r"^!(\d+) = (?:distinct )?!DI\w+\((.*)\)$", re.MULTILINE)
_FIELD = re.compile(r'(\w+): (?:"([^"]*)"|!?(\w+))')
_ESCAPE = re.compile(rb"\\(\\|[0-9A-F]{2})")
_OUR_HEADER = re.compile(r"toolkit/\w+\.(h|cu)")
UNKNOWN = "an unknown line"


def _unescaped(text: str) -> str:
    def byte(escape: re.Match[bytes]) -> bytes:
        return b"\\" if escape[1] == b"\\" else bytes([int(escape[1], 16)])

    return _ESCAPE.sub(byte, text.encode()).decode(errors="replace")


class Places:
    """A module's debug locations, each known by the number of its metadata node."""

    def __init__(self, module: str) -> None:
        self._unread = dict(_NODE.findall(module))
        self._read: dict[str, dict[str, str]] = {}

    def _fields(self, node: str) -> dict[str, str]:
        if node not in self._read:
            self._read[node] = {name: text or word for name, text, word in _FIELD.findall(self._unread[node])}
        return self._read[node]

    def _frames(self, node: str | None) -> Iterator[tuple[str, str]]:
        """The file and line of an instruction, and then of each call that it was inlined through."""
        while node:
            location = self._fields(node)
            file = self._fields(self._fields(location["scope"])["file"])
            if location["line"] != "0":
                yield file["filename"], location["line"]
            node = location.get("inlinedAt")

    def describe(self, node: str | None) -> str:
        """The innermost of the user's lines, and the outermost too, since a helper may have many callers."""
        frames = list(self._frames(node))
        users = [(file, line) for file, line in frames if not _OUR_HEADER.fullmatch(file)]
        lines = [f"{_unescaped(file)} line {line}" for file, line in users or frames]
        if not lines:
            return UNKNOWN
        return lines[0] if lines[0] == lines[-1] else f"{lines[0]} (called from {lines[-1]})"
