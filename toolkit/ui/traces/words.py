"""A diagnosis as the text that the trace explorer shows."""

from typing import Any

import pandas as pd

from ...readers.diagnose import UNKNOWN
from ...readers.diagnosis.devices import known
from ...readers.diagnosis.figures import lds_noun
from ...readers.diagnosis.findings import Case, percent
from ...readers.launches import DYNAMIC, ROUNDED, STATIC, TUNER
from ...results.rows import Row
from ..charts.diagnosis import VERDICT_COLOURS
from ..charts.kernel_names import short_names
from ..style import counted

MOST_ROWS = 1000
MOST_SAVED_ROWS = 10


def _duration(time_us: float) -> str:
    for unit, size_us in (("s", 1e6), ("ms", 1e3)):
        if time_us >= size_us:
            return f"{time_us / size_us:,.2f} {unit}"
    return f"{time_us:.2f} µs"


def contents(launches: pd.DataFrame, kind: str) -> str:
    """What a file is, and how much is in it."""
    if (launches["profiler"] == TUNER).all():
        return f"It is {kind}, of which only the fastest configuration is judged."
    amount = f"{counted(len(launches), 'launch', 'launches')} of {counted(launches['kernel'].nunique(), 'kernel')}"
    if launches["time_us"].isna().all():
        return f"It is {kind}, with {amount}. It has no times, so kernels are ranked by launches."
    return f"It is {kind}, with {amount} and {_duration(launches['time_us'].sum())} of recorded kernel time."


def modelled_for(diagnosis: pd.DataFrame) -> str:
    sentence = f"Occupancy and findings are modelled for {' and '.join(diagnosis['modelled_for'].unique())}."
    if len(diagnosis) > MOST_ROWS:
        sentence += f" The first {MOST_ROWS:,} of {len(diagnosis):,} rows are listed; .diagnosis has them all."
    return sentence


def _occupancy(row: Row) -> str:
    if "occupancy" in row:
        return percent(row["occupancy"])
    return f"≤ {percent(row['occupancy_at_most'])}" if row.get("occupancy_at_most", 1) < 1 else UNKNOWN


def _grid(row: Row) -> str:
    if "block_size" not in row:
        return UNKNOWN
    return f"{row.get('blocks', '?')} \N{MULTIPLICATION SIGN} {row['block_size']}"


def ranked_rows(diagnosis: pd.DataFrame) -> list[dict[str, Any]]:
    """The table's cells. A bar's `length` is a fraction of the first kernel's."""
    amounts = diagnosis["time_us" if diagnosis["time_us"].sum() else "launches"].fillna(0)
    shown = diagnosis.head(MOST_ROWS)
    rows = []
    for row, name, amount in zip(
        map(known, shown.to_dict("records")), short_names(shown["kernel"]), amounts, strict=False
    ):
        share = amount / amounts.sum()
        rows.append(
            {
                "name": name,
                "length": float(amount / amounts.max()),
                "share": "< 0.1%" if 0 < share < 0.001 else f"{share:.1%}",
                "colour": VERDICT_COLOURS[row["verdict"]],
                "launches": f"{row['launches']:,}",
                "grid": _grid(row),
                "occupancy": _occupancy(row),
                "finding": str(row.get("findings", row["verdict"])).partition(";")[0],
            }
        )
    return rows


def _launch(row: Row, case: Case) -> str:
    """The figures that the kernel is judged by."""
    blocks = counted(row["blocks"], "block") if "blocks" in row else "blocks"
    parts = [f"{blocks} of {counted(row['block_size'], 'thread')}"]
    registers = case.figures.registers
    if registers.most == registers.least:
        parts.append(counted(registers.least, "register"))
        if registers.least == 2 * row.get("registers", 0) and not row.get("agprs"):
            parts[-1] += f" (this profiler halved them, to {row['registers']})"
    elif registers.least:
        parts.append(f"at least {registers.least} registers")
    if "shared_bytes" in row:
        kind = row.get("shared_bytes_are")
        about = "about " if kind == ROUNDED else ""
        part = f"{kind} " if kind in (STATIC, DYNAMIC) else ""
        parts.append(f"{about}{counted(row['shared_bytes'], 'byte')} of {part}{lds_noun(case.device)}")
    return ", ".join(parts)


def details(row: Row, case: Case | None) -> list[tuple[str, list[str]]]:
    """Headings, each with its lines. One with nothing to say is left out."""
    row = known(row)
    total = "the fastest configuration" if row["profiler"] == TUNER else counted(row["launches"], "launch", "launches")
    if "time_us" in row:
        total += f", taking {_duration(row['time_us'])}"
    launch = [total]
    if case and row["shapes"] > 1:
        launch.append(f"of {row['shapes']:,} shapes, the {'costliest' if 'time_us' in row else 'commonest'} is")
        launch[-1] += f" {_launch(row, case)}"
    elif case:
        launch.append(_launch(row, case))
    sections = [("Launch", launch)]
    for heading, column in (
        ("Findings", "findings"),
        ("Try", "advice"),
        ("Unknown", "unknown"),
        ("OpenMP rules", "explained_by"),
        ("Other rules", "others_would_launch"),
    ):
        if column in row:
            sections.append((heading, row[column].split("; ")))
    return sections


def summary(state: dict[str, Any], detail: dict[str, Any]) -> list[str]:
    """The panel as lines of text, to go with the saved picture: the file, the top of the table and the selection."""
    lines = [state["name"], *state["notes"]]
    if state["problem"]:
        lines.append(f"Not diagnosed: {state['problem']}")
    for rank, row in enumerate(state["rows"][:MOST_SAVED_ROWS], 1):
        lines.append(f"{rank}. {row['name']}, {row['share']} of {state['share_of']}: {row['finding']}")
    if len(state["rows"]) > MOST_SAVED_ROWS:
        lines.append(f"Only the first {MOST_SAVED_ROWS} are listed.")
    if detail:
        lines.append(f"Selected: {detail['row'] + 1}. {detail['name']}")
        lines += [f"{heading}: {'; '.join(texts)}" for heading, texts in detail["sections"]]
    return lines
