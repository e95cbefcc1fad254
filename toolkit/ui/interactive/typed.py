"""The numbers that people type."""

import re
from decimal import Decimal
from math import isfinite

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,3})?", re.ASCII)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([, _]\d{3})+", re.ASCII)
_BETWEEN_SIDES = re.compile(r"(?<=[1-9 ])x|(?<=\d0)x")  # not the x of 0x10
MOST_LETTERS = 40

Typed = int | float | tuple[int | float, ...]


def _number(text: str) -> int | float | None:
    if _THOUSANDS.fullmatch(text):
        text = re.sub("[, _]", "", text)
    if not _NUMBER.fullmatch(text) or not isfinite(float(text)):
        return None
    exact = Decimal(text)
    return int(exact) if exact == exact.to_integral_value() else float(text)


def parse_number(name: str, text: str, takes_shape: bool = False) -> Typed:
    """A whole number is an `int`, however it is written. A shape, such as `32 x 8`, is a tuple."""
    if len(text) > MOST_LETTERS:
        raise ValueError(f"{name} has {len(text)} characters, and the limit is {MOST_LETTERS}: type one number")
    parts = _BETWEEN_SIDES.split(text.lower()) if takes_shape else [text.lower()]
    read = [_number(part.strip()) for part in parts]
    numbers = tuple(number for number in read if number is not None)
    if len(numbers) < len(parts):
        examples = "256 or 32 x 8" if takes_shape else "96, 0.5 or 2e6"
        raise ValueError(f"{name}={text!r} is not a number: type one such as {examples}")
    return numbers if len(numbers) > 1 else numbers[0]
