"""A source file and the project's headers that it includes, read once and held as text."""

import hashlib
import json
import os
import re
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from pathlib import Path

from .known_headers import is_for_host, is_vendors
from .options import Options

MOST_FILES, MOST_BYTES = 2000, 32 * 2**20
TEXT_NAME = "kernel.cu"  # what errors call a source that was given as text
# Marks an include that is not the project's. Unlike an #include, a pragma comes through the preprocessor.
INCLUDE_MARK = "#pragma toolkit_include"
# Stands for `#pragma unroll` in the preprocessor, which expands no macros in a pragma.
UNROLL_MARK = "__tk_unroll"
WAVE_HEADER = "toolkit/wave.h"

_HEADER = r'(?P<quote>[<"])(?P<header>[^<>"*\n]+)[>"]'
_DIRECTIVE = re.compile(
    rf"^[ \t]*#[ \t]*(?:include(?:_next)?\b[ \t]*(?:{_HEADER}|(?P<computed>\w+))"
    r"|(?P<unroll>pragma[ \t]+unroll\b(?=[ \t(]*[A-Za-z_0-9])))",
    re.MULTILINE,
)
_HAS_INCLUDE = re.compile(rf"\b__has_include\s*\(\s*{_HEADER}\s*\)")
_COMMENT_OR_LITERAL = re.compile(r"""//[^\n]*|/\*.*?\*/|'(?:\\.|[^'\\\n])'|"(?:\\.|[^"\\\n])*\"""", re.DOTALL)
# The toolkit's headers that are preprocessed with the user's, because they read the user's macros.
_OURS = {
    "toolkit/trace.h": "trace.h",
    "toolkit/clock.h": "clock.h",
    "assert.h": "assertions.h",
    "cassert": "assertions.h",
}


@cache
def shipped(name: str) -> str:
    """The text of a source file in the package, such as `runtime/headers/wave.h`."""
    return (Path(__file__).parents[2] / name).read_text(encoding="utf-8")


def without_comments(text: str) -> str:
    """C++ with its comments blanked and its strings emptied, for searching. Its lines keep their numbers."""

    def blank(found: re.Match[str]) -> str:
        return '""' if found[0][0] in "'\"" else " " + "\n" * found[0].count("\n")

    return _COMMENT_OR_LITERAL.sub(blank, text)


@dataclass(frozen=True)
class Source:
    """Everything that a compile reads of the user's, so that caches, workers and other machines need no files.

    Each of `files` is ready for the preprocessor, and includes the others by number, as in `3.h`.
    """

    name: str = field(compare=False)
    digest: str
    files: tuple[str, ...] = field(compare=False, repr=False)
    options: Options = field(compare=False, repr=False)

    @classmethod
    def of_text(cls, text: str, options: Options | None = None) -> "Source":
        """Headers in quotes are looked for in the current folder first."""
        return _Reader(options or Options()).read(TEXT_NAME, text.removeprefix("\ufeff"))

    @classmethod
    def of_file(cls, path: str | os.PathLike[str], options: Options | None = None) -> "Source":
        name = os.path.expanduser(path)
        return _Reader(options or Options()).read(name, _text_of(name))

    @cached_property
    def code(self) -> str:
        """All of the files, with every branch and no comments, for searching."""
        return without_comments("\n".join(self.files))

    @property
    def uses_wave_header(self) -> bool:
        return self.holds(f"{INCLUDE_MARK} <{WAVE_HEADER}>")

    @lru_cache(maxsize=1024)  # noqa: B019
    def holds(self, pattern: str) -> bool:
        """Whether a regular expression matches anywhere in the code."""
        return bool(re.search(pattern, self.code))

    def mentions(self, word: str) -> bool:
        return word in self._words

    @cached_property
    def _words(self) -> frozenset[str]:
        return frozenset(re.findall(r"\w+", self.code))

    def __reduce__(self) -> tuple[type["Source"], tuple[object, ...]]:
        return Source, (self.name, self.digest, self.files, self.options)  # without what is cached


def _text_of(path: str) -> str:
    if os.path.getsize(path) > MOST_BYTES:
        raise ValueError(f"{path} is larger than the limit of {MOST_BYTES // 2**20} MiB for a source")
    text = Path(path).read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise ValueError(f"{path} is not UTF-8 text: if it is source code, save it as UTF-8")
    return text


class _Reader:
    """Follows every include, whatever branch it is in, since a knob may choose the branch."""

    def __init__(self, options: Options) -> None:
        folders = tuple(map(os.path.expanduser, options.folders))
        for folder in folders:
            if not os.path.isdir(folder):
                raise FileNotFoundError(f"the include folder {folder} is not there (looking from {os.getcwd()})")
        self._folders = folders
        self._options = options._replace(folders=tuple(map(os.path.abspath, folders)))
        self._numbers: dict[str, int] = {}
        self._queue: list[tuple[str, str]] = []
        self._bytes = 0

    def read(self, name: str, text: str) -> Source:
        forced = [self._number(self._forced(header)) for header in self._options.headers]
        first = self._number(name, text)
        files = []
        for each in self._queue:  # which grows as includes are met
            files.append(self._prepared(*each))
        files.append("".join(f'#include "{number}.h"\n' for number in (*forced, first)))
        digest = hashlib.sha256(repr((files, self._options._replace(folders=()))).encode()).hexdigest()[:32]
        return Source(name, digest, tuple(files), self._options)

    def _forced(self, header: str) -> str:
        path = self._find(header, beside="")
        if path is None:
            raise FileNotFoundError(f"-include {header}: there is no such file here or in the include folders")
        return path

    def _find(self, header: str, beside: str | None) -> str | None:
        # A project may have a cuda.h of its own, which it includes in quotes.
        is_own_cuda_h = header == "cuda.h" and beside is not None
        folders = [
            folder
            for folder in self._folders
            if not is_vendors(header) or (is_own_cuda_h and not os.path.exists(f"{folder}/cuda_runtime.h"))
        ]
        paths = (os.path.join(folder, header) for folder in (beside, *folders) if folder is not None)
        return next((path for path in paths if os.path.isfile(path)), None)

    def _number(self, path: str, text: str | None = None) -> int:
        identity = os.path.realpath(path)
        if identity not in self._numbers:
            self._numbers[identity] = len(self._queue)
            self._queue.append((path, _text_of(path) if text is None else text))
            self._bytes += len(self._queue[-1][1])
            if len(self._queue) > MOST_FILES or self._bytes > MOST_BYTES:
                raise ValueError(
                    f"the source includes more than the limit of {MOST_FILES} files or {MOST_BYTES // 2**20} MiB: "
                    "leave the folders of host libraries out of the options"
                )
        return self._numbers[identity]

    def _prepared(self, name: str, text: str) -> str:
        def find(found: re.Match[str]) -> str | None:
            return self._find(found["header"], os.path.dirname(name) if found["quote"] == '"' else None)

        def directive(found: re.Match[str]) -> str:
            header = found["header"]
            if found["unroll"]:
                return UNROLL_MARK
            if found["computed"]:
                return f"#error the header that {found['computed']} names cannot be followed: choose it with #if"
            if path := find(found):
                return f'#include "{self._number(path)}.h"'
            if header in _OURS:
                number = self._number(f"toolkit/{_OURS[header]}", shipped(f"runtime/headers/{_OURS[header]}"))
                return f'#include "{number}.h"'
            return f"{INCLUDE_MARK} <{header}>"

        def has_include(found: re.Match[str]) -> str:
            exists = find(found) or is_vendors(found["header"]) or is_for_host(found["header"])
            return "1" if exists else "0"

        text = _DIRECTIVE.sub(directive, _HAS_INCLUDE.sub(has_include, text))
        return f"#line 1 {json.dumps(os.path.normpath(name), ensure_ascii=False)}\n{text}\n"
