"""Saved results: JSON Lines, appended a row at a time. docs/results.md gives the format."""

import fcntl
import json
import os
import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from io import TextIOWrapper
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import pandas as pd

from ..paths import FilePath, data_path
from .rows import GRID_KNOBS, Row, make_row, names_in, plain, to_table

FORMAT = 1
_OPENING = '{"format": '
_ENCODING = "utf-8-sig"
_TAIL_BYTES = 4096
_MOST_KEPT = 4  # stores whose rows stay in memory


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


def _records_in(lines: Iterable[str], path: Path) -> Iterator[dict[str, Any]]:
    for number, line in enumerate(lines, 1):
        if not line.strip() or (not line.endswith("\n") and _is_torn(line)):
            continue
        try:
            record = json.loads(line)
            version = record["format"]
            if version == FORMAT:
                yield record | {"key": str(record["key"]), "row": _row_of(record)}
        except (ValueError, KeyError, TypeError, AttributeError):
            raise ValueError(f"{path} is not a results file, or line {number} of it is damaged") from None
        if version != FORMAT:
            raise ValueError(f"{path} has format {version!r}, and this toolkit reads format {FORMAT}: upgrade it")


def _read(path: Path) -> dict[str, dict[str, Any]]:
    """The latest record for each key."""
    with open(path, encoding=_ENCODING, errors="replace") as file:
        return {record["key"]: record for record in _records_in(file, path)}


def load(path: FilePath) -> pd.DataFrame:
    """Every row that a store holds, whatever its problem or version. It runs no code.

    Args:
        path: The file that was given as `store=`.
    """
    return to_table(record["row"] for record in _read(Path(path).expanduser()).values())


def save(table: pd.DataFrame, path: FilePath) -> None:
    """Write a table as a new results file, which `load` reads. It replaces any file there."""
    lines = (
        _line({"format": FORMAT, "key": str(i), "timeout_s": 0, "row": row})
        for i, row in enumerate(table.to_dict("records"))
    )
    Path(path).write_text("".join(lines), encoding="utf-8")


def file_label(device: str) -> str:
    """A GPU's name as the files of its recordings have it."""
    return re.sub(r"[^a-z0-9]+", "-", device.lower())


def recorded_rows(study: str, device: str = "") -> list[Row]:
    """A study's sweep from `data/sweeps`: the first whose GPU has `device` in its name. None gives no rows."""
    paths = sorted(Path(data_path("sweeps")).glob(f"{study}.*.jsonl"))
    paths = [path for path in paths if file_label(device) in path.stem.removeprefix(study)]
    return [record["row"] | {"recorded": True} for path in paths[:1] for record in _read(path).values()]


def _is_settled(record: dict[str, Any], timeout_s: float) -> bool:
    """Whether a row would turn out the same now. Most failures may be the machine's: its disk, memory or other work."""
    row = record["row"]
    if row["status"] == "timeout":
        return record["timeout_s"] >= timeout_s
    is_wrong_kernel = row["status"] == "wrong" and row["backend"] != "program"
    return row["status"] == "ok" or is_wrong_kernel


def _start_a_line(file: BinaryIO) -> None:
    """End the last line of a file that is open for appending, or remove it if it is torn."""
    size = file.seek(0, os.SEEK_END)
    if not size or os.pread(file.fileno(), 1, size - 1) in b"\r\n":
        return
    file.seek(0)
    last = file.read().splitlines()[-1]
    if _is_torn(last.decode(_ENCODING, errors="replace")):
        file.truncate(size - len(last))
    else:
        file.write(b"\n")


class _Bookmark(NamedTuple):
    """How far a file has been read, with enough to tell whether it has only grown since."""

    inode: int
    changed_ns: int
    size: int
    tail: bytes

    @classmethod
    def at_end_of(cls, file: BinaryIO) -> "_Bookmark":
        status = os.fstat(file.fileno())
        tail = os.pread(file.fileno(), min(status.st_size, _TAIL_BYTES), max(status.st_size - _TAIL_BYTES, 0))
        return cls(status.st_ino, status.st_mtime_ns, status.st_size, tail)

    def is_followed_in(self, file: BinaryIO, end: "_Bookmark") -> bool:
        has_grown = self.inode == end.inode and self.size < end.size
        is_intact = os.pread(file.fileno(), len(self.tail), self.size - len(self.tail)) == self.tail
        return has_grown and is_intact and self.tail.endswith(b"\n")


class Store:
    """A results file that a sweep appends to and resumes from. Threads may share one."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._records: dict[str, dict[str, Any]] = {}
        self._precedents: dict[str, Row] = {}
        self._bookmark: _Bookmark | None = None
        self._changing = threading.Lock()

    def catch_up(self) -> None:
        """Read what the file has gained, or all of it if it has changed in another way."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        # For appending, since a path that cannot be written should fail before anything is measured.
        with self._changing, open(self.path, "a+b") as file:
            earlier, end = self._bookmark, _Bookmark.at_end_of(file)
            if earlier == end:
                return
            self._bookmark = None  # until the reading has succeeded
            with TextIOWrapper(file, _ENCODING, "replace") as lines:
                if not (earlier and earlier.is_followed_in(file, end) and self._read_on(lines, earlier.size)):
                    self._records, self._precedents = {}, {}
                    self._read_from(lines, 0)
            self._bookmark = end

    def _read_from(self, lines: TextIOWrapper, start: int) -> None:
        lines.seek(start)
        for record in _records_in(lines, self.path):
            self._note(record)

    def _read_on(self, lines: TextIOWrapper, start: int) -> bool:
        """Whether that worked. Only a reading from the top can say which line is damaged."""
        with suppress(ValueError):
            self._read_from(lines, start)
            return True
        return False

    def _note(self, record: dict[str, Any]) -> None:
        row, self._records[record["key"]] = record["row"], record
        if row.get("reference"):
            problem = repr([row["workload"], *map(row.get, names_in([row["problem_knobs"]]))])
            self._precedents.pop(problem, None)
            self._precedents[problem] = row

    def precedents(self) -> list[Row]:
        """Each problem's latest row that had no reference, the oldest first."""
        with self._changing:
            return list(self._precedents.values())

    def reusable(self, key: str, timeout_s: float) -> Row | None:
        """The saved row, unless it might turn out otherwise now."""
        record = self._records.get(key)
        return record["row"] if record and _is_settled(record, timeout_s) else None

    def add(self, key: str, row: Row, timeout_s: float) -> None:
        record = {"format": FORMAT, "key": key, "timeout_s": timeout_s, "row": row}
        saved = self._records.get(key, {}).get("row", {})
        is_repeated = (saved.get("status"), saved.get("reason")) == (row["status"], row["reason"])
        if is_repeated and not _is_settled(record, timeout_s):
            return
        with self._changing, open(self.path, "a+b") as file:
            self._note(record)
            # The file may yet be put back as it was when it was read, and would then lack this row.
            self._bookmark = self._bookmark and self._bookmark._replace(changed_ns=0)
            fcntl.flock(file, fcntl.LOCK_EX)
            _start_a_line(file)
            file.write(_line(record).encode())


_recent_store = lru_cache(maxsize=_MOST_KEPT)(Store)
os.register_at_fork(after_in_child=_recent_store.cache_clear)


def store_at(path: FilePath) -> Store:
    """As the file is now. A slider or a loop that comes back to one reads only what it has gained."""
    store = _recent_store(Path(path).expanduser().absolute())
    store.catch_up()
    return store
