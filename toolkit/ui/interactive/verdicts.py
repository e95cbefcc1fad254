"""What an explorer says of a row, as HTML."""

from math import isnan

import pandas as pd

from ...results.advice import advice
from ...results.limits import limit_sentence
from ...results.rows import Knobs, Row, origin_of, plain
from ..style import BEST, FAILED, setting_text
from .messages import paragraph


def _amount(row: Row) -> str:
    if row["backend"] == "emulator":
        return origin_of(row)
    amount = f"{row['figure']:.4g}" if row.get("goal") else f"{row['time_us']:,.2f} µs"
    noise = "" if isnan(row["noise"]) else f" ± {row['noise']:.1%}"
    return f"{amount}{noise}, {origin_of(row)}"


def _energy(row: Row) -> str:
    joules = plain(row.get("joules"))
    return "" if joules is None else f"{joules:.3g} J a run, at {row['watts']:.0f} W."


def _failure(row: Row) -> str:
    if row["status"] == "compile_error" or "\n" in row["reason"]:
        return paragraph(f"✗ {row['status']}:", FAILED) + paragraph(row["reason"], is_code=True)
    return paragraph(f"✗ {row['status']}: {row['reason']}", FAILED)


def _details(row: Row) -> str:
    notes = () if row.get("recorded") else (limit_sentence(row), _energy(row), row["reason"])
    return paragraph(row["launch"] or "", is_code=True) + paragraph("\n".join(filter(None, notes)))


def verdict(row: Row, recorded: Row | None) -> str:
    """A tick means that something was compared, and the words say what.

    Where the charts show a `recorded` row in place of this one, the launch is that row's too.
    """
    if row["status"] != "ok":
        return _failure(row)
    unchecked = "" if row["checked"] else " (no reference was given)"
    if row["compared"]:
        headline = paragraph(f"✓ {row['compared']}{unchecked}: {_amount(row)}", BEST)
    else:
        headline = paragraph(f"ran, and nothing was compared{unchecked}: {_amount(row)}")
    if size_note := plain(row.get("size_note")):  # a study's metric, where a small device gets a smaller problem
        headline += paragraph(str(size_note))
    if recorded:
        return headline + paragraph(f"The same setting on a GPU took {_amount(recorded)}:") + _details(recorded)
    return headline + _details(row)


def best_found(config: Knobs, row: Row) -> str:
    """With the line to paste, if the time is a real one."""
    if row["backend"] == "emulator":
        return paragraph(
            f"The quickest on the emulator is {setting_text(config)}. That says nothing about a GPU: "
            "search on one for a line to paste."
        )
    headline = paragraph(f"The best is {setting_text(config)}: {_amount(row)}. To paste:")
    line, _, _remark = advice(pd.Series(row, dtype=object)).rpartition("\n")  # the headline says where it is from
    return headline + paragraph(line, is_code=True)
