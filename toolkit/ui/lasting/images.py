"""Charts as SVG and PNG. Another process draws them, since vl-convert holds Python's lock while it works."""

import pickle
import subprocess
import sys
import threading
from collections.abc import Sequence
from functools import cache

from . import painter

KINDS = ("svg", "png")
_IN_USE = threading.Lock()


@cache
def _process() -> subprocess.Popen[bytes]:
    # A session of its own keeps the notebook's interrupts from it.
    command = [sys.executable, "-P", painter.__file__]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, start_new_session=True)


def _ask(request: object) -> bytes | str:
    process = _process()
    assert process.stdin
    assert process.stdout
    try:
        pickle.dump(request, process.stdin)
        process.stdin.flush()
        return pickle.load(process.stdout)
    except BaseException:  # after an interrupt, its next reply would be to this request
        _process.cache_clear()
        process.kill()
        process.communicate()
        raise


def image_of(spec: str, words: Sequence[str], kind: str) -> bytes:
    """A Vega-Lite specification, with its data, as a file of one of `KINDS`, under some lines of text."""
    with _IN_USE:
        try:
            reply = _ask((spec, words, kind))
        except (OSError, EOFError, pickle.UnpicklingError):
            reply = "the process that draws it ended"
    if isinstance(reply, str):
        raise ValueError(f"the chart could not be drawn: {reply}")
    return reply


def png_width_px(png: bytes) -> int:
    """The width to show one at, which is less than its pixels so that it stays sharp."""
    return int.from_bytes(png[16:20]) // painter.PIXELS_PER_POINT
