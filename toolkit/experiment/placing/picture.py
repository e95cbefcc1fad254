"""A placement summed up for drawing, in plain numbers that can be shipped for machines with no GPU."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ...paths import data_path
from ...results.rows import Knobs, plain
from ...results.store import file_label


class Picture(NamedTuple):
    """All that the chart of one launch shows."""

    origin: str  # such as "Measured on NVIDIA H100"
    kernel: str
    blocks: int
    every: int  # one block in this many was logged
    unit: str  # CU or WGP
    span_us: float
    waves: list[float]  # in flight, over equal steps of the span
    most_waves: int | None  # that the kernel's resources allow, by the model
    occupancy: float | None  # the mean share of the device's wave slots that were full
    cu_blocks: list[int]
    cu_busy: list[float]  # the share of the span from each one's first start to its last end
    cause: str
    explanation: str
    note: str  # how watching changed the kernel


def _path(folder: Path, study: str, device: str) -> Path:
    return folder / f"{study}.{file_label(device)}.placements"


def save_pictures(pictures: Iterable[tuple[Knobs, Picture]], folder: Path, study: str, device: str) -> None:
    """Beside the study's recorded sweep, as JSON Lines."""
    records = ({"knobs": knobs, "picture": picture._asdict()} for knobs, picture in pictures)
    lines = (json.dumps(record, separators=(",", ":")) + "\n" for record in records)
    _path(folder, study, device).write_text("".join(lines), encoding="utf-8")


def recorded_pictures(study: str, device: str) -> list[tuple[Knobs, Picture]]:
    """Those of a sweep in `data/sweeps`, if it has any."""
    path = _path(Path(data_path("sweeps")), study, device)
    records = map(json.loads, path.read_text(encoding="utf-8").splitlines() if path.exists() else ())
    return [
        (
            {name: plain(value) for name, value in record["knobs"].items()},
            Picture(**record["picture"])._replace(origin=f"Recorded on {device}"),
        )
        for record in records
    ]
