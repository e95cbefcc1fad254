"""A kernel's source, from text, a file or a CuPy object."""

import os
import re
from pathlib import Path
from typing import Any

from ..runtime.variant import shipped

_LOCAL_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*"([^"\n]+)"', re.MULTILINE)
_TRACE_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*[<"]toolkit/trace\.h[>"]', re.MULTILINE)
_PRAGMA_ONCE = re.compile(r"^[ \t]*#[ \t]*pragma[ \t]+once\b", re.MULTILINE)


def _written_in(header: str, include: re.Match[str]) -> str:
    line = include.string.count("\n", 0, include.start()) + 1
    return f"#line 1\n{header}\n#line {line}\n"


def _read(path: Path, open_files: tuple[Path, ...], once: set[Path]) -> str:
    """The file with the headers beside it written in, so that knobs, caches and workers all see them."""
    if path in open_files or path in once:
        return ""
    text, marked = _PRAGMA_ONCE.subn("", path.read_text(encoding="utf-8-sig", errors="replace"))
    if marked:
        once.add(path)

    def include(found: re.Match[str]) -> str:
        header = (path.parent / found[1]).resolve()
        if not header.is_file():
            return found[0]
        return _written_in(_read(header, (*open_files, path), once), found)

    return _LOCAL_INCLUDE.sub(include, text)


def _as_given(source: Any) -> tuple[str, str | None, tuple[str, ...]]:
    if hasattr(source, "code"):
        return source.code, getattr(source, "name", None), tuple(source.options)
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"source must be text, a path or a cupy.RawKernel, not {type(source).__name__}")
    if isinstance(source, str) and "{" in source:
        return source.removeprefix("\ufeff"), None, ()
    return _read(Path(source).expanduser().resolve(), (), set()), None, ()


def read_source(source: Any) -> tuple[str, str | None, tuple[str, ...]]:
    """The text, with the kernel's name and compiler options if `source` has them."""
    text, name, options = _as_given(source)
    # Written in here, since its macros are knobs like any other.
    return (
        _TRACE_INCLUDE.sub(lambda found: _written_in(shipped("runtime/headers/trace.h"), found), text),
        name,
        options,
    )
