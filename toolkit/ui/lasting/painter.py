"""The process that turns charts into images. It is run as a script, and ends when its input does."""

import os
import pickle
import re
import sys
import textwrap
import zlib
from collections.abc import Sequence
from xml.sax.saxutils import escape

import vl_convert

PIXELS_PER_POINT = 2
_MARGIN_PX, _LINE_PX = 8, 17
_LETTER_PX, _LEAST_WORDS_WIDTH_PX = 6.8, 600  # a letter is seldom wider, on average
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")


def _page(chart_svg: str, words: Sequence[str]) -> str:
    """A chart under its words, dark on white, so that it reads on a page of any colour."""
    size = re.search(r'width="([\d.]+)" height="([\d.]+)"', chart_svg)
    assert size
    width_px = max(float(size[1]), _LEAST_WORDS_WIDTH_PX if words else 0)
    lines = [line for each in words for line in textwrap.wrap(each, int(width_px / _LETTER_PX))]
    top_px = _MARGIN_PX + _LINE_PX * len(lines) + (_MARGIN_PX if lines else 0)
    text = "".join(
        f'<text x="{_MARGIN_PX}" y="{_LINE_PX * number}">{escape(line)}</text>' for number, line in enumerate(lines, 1)
    )
    page = (
        f'<svg xmlns="http://www.w3.org/2000/svg" color="#222" width="{width_px + 2 * _MARGIN_PX:.0f}" '
        f'height="{top_px + float(size[2]) + _MARGIN_PX:.0f}"><rect width="100%" height="100%" fill="white"/>'
        f'<g fill="currentColor" font-family="sans-serif" font-size="12">{text}</g>'
        f'<g transform="translate({_MARGIN_PX},{top_px})">{chart_svg}</g></svg>'
    )
    return _NOT_IN_XML.sub("", page)


def _packed(png: bytes) -> bytes:
    """vl-convert hardly compresses its pixels, and a notebook holds many pictures."""
    pixels, others, at = b"", [], 8
    while at < len(png):
        end = at + 12 + int.from_bytes(png[at : at + 4])  # a chunk is its size, its name, its data and a checksum
        if png[at + 4 : at + 8] == b"IDAT":
            pixels += png[at + 8 : end - 4]
        else:
            others.append(png[at:end])
        at = end
    body = b"IDAT" + zlib.compress(zlib.decompress(pixels))
    chunk = (len(body) - 4).to_bytes(4) + body + zlib.crc32(body).to_bytes(4)
    return b"".join([png[:8], *others[:-1], chunk, others[-1]])


def _paint(spec: str, words: Sequence[str], kind: str) -> bytes:
    page = _page(vl_convert.vegalite_to_svg(spec), words)
    return page.encode() if kind == "svg" else _packed(vl_convert.svg_to_png(page, scale=PIXELS_PER_POINT))


def _serve() -> None:
    os.nice(10)
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Vega logs to the standard output
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        reply: bytes | str
        try:
            reply = _paint(*pickle.load(sys.stdin.buffer))
        except ValueError as error:
            reply = str(error)
        pickle.dump(reply, replies)
        replies.flush()


if __name__ == "__main__":
    _serve()
