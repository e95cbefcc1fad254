"""Preprocessed C++, split into its declarations by matching brackets.

It is no parser, and needs none of the headers that were left out. What it does not understand stays inside one
declaration, which no kernel then reaches.
"""

import codecs
import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from .outline import Kind, Outline, read_outline

_LITERAL_OR_DIRECTIVE = re.compile(
    r'#[^\n]*|"(?:(?<=R")([^\s()\\]{0,16})\((?s:.*?)\)\1"|(?:\\.|[^"\\\n])*")' r"|'(?<!\d')(?:\\.|[^'\\\n])+'"
)
_LINE_MARKER = re.compile(r'^# (\d+) "(.*)"[ \d]*\n', re.MULTILINE)
_SCOPE = re.compile(r'\s*(?:(inline\s+)?namespace\b\s*([\w:\s]*?)\s*(?:__attribute__.*)?|extern\s*"\s*"\s*)', re.DOTALL)
_STOP = re.compile(r"[{};]")
# Before a declaration: a class's `public:`, or a call of a macro from a header that was left out.
_MACRO_CALL = r"[A-Z][A-Z0-9]*_[A-Z0-9_]+\s*\((?:[^(){};]|\([^(){};]*\))*\) *\n(?!\s*[{:])"
_PREAMBLE = re.compile(rf"(?:\s|(?:public|protected|private)\s*:|{_MACRO_CALL})*")
_MORE_OF_FUNCTION = re.compile(r"\s*[,{]")  # after `A() : x{1}` or `requires { }`
_FUNCTIONS = (Kind.KERNEL, Kind.FUNCTION, Kind.OPERATOR)


class Declaration(NamedTuple):
    """One declaration's place in the text, and what it declares."""

    start: int
    end: int
    body: int | None  # the place of its last opening brace
    outline: Outline
    namespace: tuple[str, ...]  # "" for one with no name

    @property
    def is_function(self) -> bool:
        return self.outline.kind in _FUNCTIONS


class Brace(NamedTuple):
    """The opening or the end of a namespace or an `extern "C"` block."""

    start: int
    end: int
    names: tuple[str, ...] = ()  # of the namespaces that it opens


class Document:
    """Preprocessed text, with its declarations and the file and line that each place came from."""

    def __init__(self, text: str) -> None:
        self.text = text
        # The same length, with directives blanked and literals emptied, so that every bracket in it is code.
        self.code = _LITERAL_OR_DIRECTIVE.sub(_blank, text)
        self._closing = _closing_braces(self.code)
        self.parts = list(self._split(0, len(text)))
        self.declarations = [part for part in self.parts if isinstance(part, Declaration)]

    def members(self, declaration: Declaration) -> list[Declaration]:
        """What a class's braces hold."""
        if declaration.outline.kind is not Kind.TYPE or declaration.body is None:
            return []
        parts = self._split(declaration.body + 1, self._closing[declaration.body])
        return [part for part in parts if isinstance(part, Declaration)]

    def inside_braces(self, declaration: Declaration) -> str:
        return "" if declaration.body is None else self.code[declaration.body + 1 : self._closing[declaration.body]]

    def _split(self, at: int, end: int) -> Iterator[Declaration | Brace]:
        scopes: list[tuple[str, ...]] = []
        while (stop := _STOP.search(self.code, at, end)) is not None:
            preamble = _PREAMBLE.match(self.code, at, stop.start())
            start = preamble.end() if preamble else at
            opening = _SCOPE.fullmatch(self.code, start, stop.start()) if stop[0] == "{" else None
            part: Declaration | Brace
            if opening:
                scopes.append(() if opening[2] is None else tuple("".join(opening[2].split()).split("::")))
                part = Brace(start, stop.end(), scopes[-1])
            elif stop[0] == "}":
                part = Brace(stop.start(), stop.end())
                del scopes[-1:]
            else:
                part = self._declaration(start, end, tuple(name for scope in scopes for name in scope))
            yield part
            at = part.end

    def _declaration(self, start: int, end: int, namespace: tuple[str, ...]) -> Declaration:
        outline, body, at = "", None, start
        while (stop := _STOP.search(self.code, at, end)) is not None:
            outline += self.code[at : stop.start()]
            if stop[0] != "{":
                at = stop.end() if stop[0] == ";" else stop.start()
                break
            in_parentheses = outline.count("(") > outline.count(")")
            is_body = not in_parentheses and _has_body_here(outline)
            body = stop.start() if is_body or body is None else body
            outline += "{}"
            at = min(self._closing[stop.start()] + 1, end)
            if is_body and not _MORE_OF_FUNCTION.match(self.code, at):
                break
        return Declaration(start, at, body, read_outline(outline), namespace)

    @cached_property
    def _markers(self) -> list[re.Match[str]]:
        return list(_LINE_MARKER.finditer(self.text))

    def origin(self, at: int) -> tuple[str, int]:
        """The file, spelt as in a C string, and the line that a place in the text came from."""
        marker = self._markers[bisect_right(self._markers, at, key=re.Match.end) - 1]
        return marker[2], int(marker[1]) + self.text.count("\n", marker.end(), at)

    def where(self, at: int) -> tuple[str, int]:
        """As `origin`, with the file's name as people write it."""
        file, line = self.origin(at)
        return codecs.decode(file.encode(), "unicode_escape").encode("latin-1").decode(errors="replace"), line

    def place(self, at: int) -> str:
        return "{}:{}".format(*self.where(at))

    def excerpt(self, start: int, text: str) -> str:
        """`text`, which stands at `start`, with directives that give a compiler its own file and lines."""
        file, line = self.origin(start)
        return f'#line {line} "{file}"\n' + _LINE_MARKER.sub(r'#line \1 "\2"\n', text) + "\n"


def _has_body_here(head: str) -> bool:
    """Whether braces after `head` end the declaration, as a function's do, or a macro's that looks like one."""
    return read_outline(head).kind in _FUNCTIONS


def _blank(found: re.Match[str]) -> str:
    text = found[0]
    return " " * len(text) if text[0] == "#" else '"' + " " * (len(text) - 2) + '"'


def _closing_braces(code: str) -> dict[int, int]:
    """For each opening brace, the place of its partner, or the end if it has none."""
    closing, opened = {}, []
    for found in re.finditer(r"[{}]", code):
        if found[0] == "{":
            opened.append(found.start())
        elif opened:
            closing[opened.pop()] = found.start()
    return closing | dict.fromkeys(opened, len(code))
