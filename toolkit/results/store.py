"""Saved results: JSON Lines, appended a row at a time. docs/results.md gives the format."""

import fcntl
import json
import os
from pathlib import Path
from typing import Any

import pandas as pd

from ..paths import data_path
from .rows import GRID_KNOBS, Row, make_row, plain, to_table

FORMAT = 1
_OPENING = '{"format": '
StorePath = str | os.PathLike[str]


def _line(record: dict[str, Any]) -> str:
    return json.dumps(record | {"row": {name: plain(value) for name, value in record["row"].items()}}) + "\n"


def _is_torn(line: str) -> bool:
    """Whether this is the start of a record, as a killed writer leaves it."""
    try:
        json.loads(line)
    except ValueError:
        return line[: len(_OPENING)] == _OPENING[: len(line)]
    return False


def _row_of(record: dict[str, Any]) -> Row:
    row = {name: plain(value) for name, value in record["row"].items()}
    if "knob_names" in row:
        return make_row({name: row[name] for name in row["knob_names"].split()}, row)
    knobs = list(row)[: list(row).index("blocks")]
    if row["backend"] != "program":
        knobs += ["block_size"] if set(knobs) & set(GRID_KNOBS) else ["block_size", "blocks"]
    return make_row({name: row[name] for name in knobs}, row)


def _read(path: Path) -> dict[str, dict[str, Any]]:
    """The latest record for each key."""
    records = {}
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(file, 1):
            if not line.strip() or (not line.endswith("\n") and _is_torn(line)):
                continue
            try:
                record = json.loads(line)
                version = record["format"]
                if version == FORMAT:
                    records[record["key"]] = record | {"row": _row_of(record)}
            except (ValueError, KeyError, TypeError, AttributeError):
                raise ValueError(f"{path} is not a results file, or line {number} of it is damaged") from None
            if version != FORMAT:
                raise ValueError(f"{path} has format {version!r}, and this toolkit reads format {FORMAT}: upgrade it")
    return records


def load(path: StorePath) -> pd.DataFrame:
    """Every row that `store=path` has saved."""
    return to_table(record["row"] for record in _read(Path(path).expanduser()).values())


def save(table: pd.DataFrame, path: StorePath) -> None:
    """Write a table as a new results file, which `load` reads. It replaces any file there."""
    lines = (
        _line({"format": FORMAT, "key": str(i), "timeout_s": 0, "row": row})
        for i, row in enumerate(table.to_dict("records"))
    )
    Path(path).write_text("".join(lines), encoding="utf-8")


def recorded_rows(study: str, device: str = "") -> list[Row]:
    """A study's sweep from `data/sweeps`: the first whose file name contains `device`. None gives no rows."""
    paths = [path for path in sorted(Path(data_path("sweeps")).glob(f"{study}.*.jsonl")) if device.lower() in path.name]
    return [record["row"] | {"recorded": True} for path in paths[:1] for record in _read(path).values()]


class Store:
    def __init__(self, path: StorePath) -> None:
        self._path = Path(path).expanduser().absolute()
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._path.open("ab").close()  # a path that cannot be written should fail before anything is measured
        self._records = _read(self._path)

    def reusable(self, key: str, timeout_s: float) -> Row | None:
        """The saved row, unless it might turn out otherwise now: with more time, or more free memory."""
        record = self._records.get(key)
        status = record and record["row"]["status"]
        if not record or status == "infeasible" or (status == "timeout" and record["timeout_s"] < timeout_s):
            return None
        return record["row"]

    def add(self, key: str, row: Row, timeout_s: float) -> None:
        if key in self._records and row["status"] == self._records[key]["row"]["status"] == "infeasible":
            return
        self._records[key] = record = {"format": FORMAT, "key": key, "timeout_s": timeout_s, "row": row}
        line = _line(record)
        with open(self._path, "a+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            size = file.seek(0, os.SEEK_END)
            if size and os.pread(file.fileno(), 1, size - 1) != b"\n":
                file.seek(0)
                last = file.read().rpartition(b"\n")[2]
                if _is_torn(last.decode(errors="replace")):
                    file.truncate(size - len(last))
                else:
                    line = "\n" + line
            file.write(line.encode())
