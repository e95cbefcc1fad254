"""Opening a file that may be gzipped, and decoding JSON that may be very long."""

import gzip
import json
import os
import re
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TextIO

import msgspec

from ..paths import FilePath

# An array left undecoded. Were it a list, the garbage collector would walk it again and again.
Items = tuple[msgspec.Raw, ...]

GIB = 2**30
MOST_GUNZIPPED_BYTES = 2 * GIB
# Traces shrink 5 to 50 times, and one line repeated for ever about 300 times. Small files need not keep to this.
MOST_GZIP_RATIO = 500
_ALWAYS_GUNZIPPED_BYTES = 64 * 2**20
_FORECAST_MARGIN = 1.25
MOST_JSON_BYTES = 4 * GIB  # it is held in memory
_HEAD_CHARACTERS = 2**20
_BATCH = 20_000
# C++ and Python write these for a float that JSON has no word for. Strings are matched so as to be left alone.
_STRING_OR_NOT_FINITE = re.compile(rb'("[^"\\]*(?:\\.[^"\\]*)*")|-?\b(?:inf|nan|NaN|Infinity)\b')


def _gunzip(packed: BinaryIO, plain: BinaryIO) -> None:
    """Gives up as soon as the start shows that the whole would pass a limit."""
    packed_bytes = os.fstat(packed.fileno()).st_size
    with gzip.open(packed) as stream:
        while block := stream.read(2**22):
            plain.write(block)
            ratio = plain.tell() / packed.tell()
            is_set_to_pass = ratio > MOST_GZIP_RATIO or ratio * packed_bytes > _FORECAST_MARGIN * MOST_GUNZIPPED_BYTES
            if plain.tell() > MOST_GUNZIPPED_BYTES or (plain.tell() > _ALWAYS_GUNZIPPED_BYTES and is_set_to_pass):
                raise ValueError(
                    f"it expands past the limit for a gzip, of {MOST_GUNZIPPED_BYTES / GIB:g} GiB and "
                    f"{MOST_GZIP_RATIO} times its size. If you trust it, gunzip it first"
                )


@contextmanager
def plain_file(path: FilePath) -> Iterator[Path]:
    """The file itself, or if it is gzipped a copy that is not. A `ValueError` raised meanwhile gains the path."""
    file = Path(path).expanduser()
    try:
        with open(file, "rb") as packed:
            if packed.peek(2)[:2] != b"\x1f\x8b":
                yield file
                return
            with tempfile.TemporaryDirectory() as folder:
                with open(copy := Path(folder, "plain"), "wb") as plain:
                    _gunzip(packed, plain)
                yield copy
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{path}: the gzip is cut off or damaged: {error}") from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _encoding(file: Path) -> str:
    """UTF-8, or the UTF-16 that PowerShell and Excel write."""
    with open(file, "rb") as opened:
        return json.detect_encoding(opened.read(4))


def open_text(file: Path) -> TextIO:
    return open(file, encoding=_encoding(file), errors="replace")


def head_of(file: Path) -> str:
    """Enough of the start to tell what a file is."""
    with open_text(file) as text:
        return text.read(_HEAD_CHARACTERS)


def json_bytes(file: Path) -> bytes:
    """The whole file, in UTF-8."""
    size = file.stat().st_size
    if size > MOST_JSON_BYTES:
        raise ValueError(f"{size / GIB:.1f} GiB is past JSON's limit of {MOST_JSON_BYTES // GIB}: record a shorter run")
    encoding = _encoding(file)
    return file.read_bytes() if encoding == "utf-8" else file.read_bytes().decode(encoding, "replace").encode()


def decoded(text: bytes, shape: Any) -> Any:
    """JSON as `shape`. What that leaves out is skipped, and a `msgspec.Raw` in it is left for `batches`."""
    try:
        return msgspec.json.decode(text, type=shape, strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(f"it is not laid out as its tool writes it: {error}") from None
    except (msgspec.DecodeError, RecursionError) as error:
        may_be_a_number = "invalid character" in str(error) or "invalid number" in str(error)
        if may_be_a_number:
            finite = _STRING_OR_NOT_FINITE.sub(lambda found: found[1] or b"null", text)
            if finite != text:
                return decoded(finite, shape)
        raise ValueError(f"it is cut off, or is not JSON: {error}") from None


def batches(items: Items, shape: Any) -> Iterator[list[Any]]:
    """The items decoded some thousands at a time, since a million of them as objects would fill the memory."""
    for first in range(0, len(items), _BATCH):
        yield decoded(b"[%b]" % b",".join(items[first : first + _BATCH]), list[shape])
