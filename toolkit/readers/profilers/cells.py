"""A CSV's cells as numbers, however a spreadsheet has spelt them, or the reason why they cannot be trusted."""

import re
import warnings
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import NamedTuple

import numpy as np
import pandas as pd

BLANKS = ("", "None", "NA", "N/A", "nan", "NaN")
_SPREADSHEET_DIGITS = 15
_USE_THE_ORIGINAL = "use the file as the profiler wrote it"
_SPACING = re.compile(r"[\s'\N{RIGHT SINGLE QUOTATION MARK}]")
_GROUPED = re.compile(r"[1-9]\d{0,2}(?P<mark>[.,])\d{3}(?P<more>(?:(?P=mark)\d{3})*(?:(?!(?P=mark))[.,]\d+)?)")


class Column(NamedTuple):
    """How to read the cells under one heading."""

    heading: str
    scale: int  # the nanoseconds or bytes in its unit
    separator: str

    def _ungrouped(self, text: str) -> str:
        """Without marks between thousands, and with a point before any fraction."""
        text = _SPACING.sub("", text)
        grouped = _GROUPED.fullmatch(text)
        if not grouped:
            return text.replace(",", ".")
        if grouped["more"]:
            marks_thousands = True
        elif self.separator == ",":
            marks_thousands = grouped["mark"] == ","
        elif self.scale == 1 and not text.endswith("000"):  # a count has no fraction
            marks_thousands = True
        else:
            raise ValueError(f"{text!r} may be thousands or a fraction: {_USE_THE_ORIGINAL}")
        return (text.replace(grouped["mark"], "") if marks_thousands else text).replace(",", ".")

    def number(self, text: str) -> Decimal | None:
        """In nanoseconds, bytes or units; None for a blank."""
        is_plain = text.replace(".", "", 1).isdecimal() and (self.separator == "," or "." not in text)
        if not is_plain and text.strip() in BLANKS:
            return None
        try:
            value = Decimal(text if is_plain else self._ungrouped(text))
        except InvalidOperation:
            raise ValueError(f"{text!r} is not a number, so the file is damaged") from None
        if not (value.is_finite() and 0 <= value < 2**63 // self.scale):
            raise ValueError(f"{text!r} is not a number that a launch can have")
        if not is_plain and int(value.as_tuple().exponent) > 0:
            raise ValueError(f"{text!r} has been rounded by a spreadsheet: {_USE_THE_ORIGINAL}")
        return value * self.scale

    def fault(self, cells: pd.Series, text: str, problem: object) -> ValueError:
        return ValueError(f"in launch {(cells == text).argmax() + 1}, {self.heading}: {problem}")


def counts(cells: pd.Series, column: Column) -> pd.Series:
    """Whole numbers, missing where blank. Each distinct cell is read once."""
    codes, texts = cells.factorize()
    values: list[int | None] = []
    for text in texts.tolist():
        try:
            value = column.number(text)
            if value and value % 1 and column.scale == 1:
                raise ValueError(f"{text!r} is not a whole number")
        except ValueError as error:
            raise column.fault(cells, text, error) from None
        values.append(None if value is None else round(value))
    return pd.Series(pd.array(values, "Int64")[codes], cells.index)


def _whole_and_fraction_ns(cells: pd.Series, column: Column) -> tuple[np.ndarray, np.ndarray]:
    """Apart, because a float cannot hold every nanosecond since a machine started."""
    texts = cells.to_numpy(object)
    if column.scale == 1:
        with suppress(ValueError, OverflowError):
            return texts.astype(np.int64), np.zeros(len(texts))
    wholes, fractions = [], []
    for text in texts:
        try:
            value = column.number(text)
            if value is None:
                raise ValueError("it is missing, so the file is cut off or damaged")
        except ValueError as error:
            raise column.fault(cells, text, error) from None
        whole = int(value)
        wholes.append(whole)
        fractions.append(float(value - whole))
    return np.array(wholes, np.int64), np.array(fractions)


def _check_digits(start: np.ndarray, end: np.ndarray) -> None:
    """A spreadsheet keeps 15 digits of a number, and makes the rest zeros."""
    step_ns = 10 ** max(len(str(end.max())) - _SPREADSHEET_DIGITS, 0)
    looks_rounded = step_ns > 1 and not (start % step_ns).any() and not (end % step_ns).any()
    takes_no_time = start == end
    if end.any() and (takes_no_time.all() or (looks_rounded and takes_no_time.any())):
        raise ValueError(f"launches take no time: a spreadsheet has rounded the timestamps, so {_USE_THE_ORIGINAL}")
    if looks_rounded and len(end) > 1:
        warnings.warn(
            f"every timestamp is a multiple of {step_ns} ns, as when a spreadsheet has cut them to "
            f"{_SPREADSHEET_DIGITS} digits, so each time may be off by that much",
            stacklevel=2,
        )


def times_ns(table: pd.DataFrame, columns: dict[str, Column]) -> dict[str, np.ndarray]:
    """Those of `start`, `end` and `duration` that were recorded. Timestamps count from the earliest."""
    names = [name for name in ("start", "end", "duration") if name in table and not table[name].isin(BLANKS).all()]
    parts = {name: _whole_and_fraction_ns(table[name], columns[name]) for name in names}
    if "start" in parts and "end" in parts:
        _check_digits(parts["start"][0], parts["end"][0])
    origin = parts["start"][0].min() if "start" in parts else 0
    return {name: whole - (0 if name == "duration" else origin) + rest for name, (whole, rest) in parts.items()}
