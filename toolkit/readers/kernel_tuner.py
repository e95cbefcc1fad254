"""Kernel Tuner's cache files and T4 results, as tables shaped like a sweep's."""

from collections.abc import Iterable
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from msgspec import Raw, Struct

from ..paths import FilePath
from ..results.rows import BLOCK_AXES, COLUMNS, make_row, to_table
from . import formats
from .files import Items, batches, decoded, head_of, json_bytes, plain_file
from .launches import TUNER, as_launches

# By Kernel Tuner's names for a failure, and by T4's. Any other is `crashed`.
_STATUS = {
    **dict.fromkeys(["CompilationFailedConfig", "compile"], "compile_error"),
    **dict.fromkeys(["InvalidConfig", "constraints"], "infeasible"),
    **{"correctness": "wrong", "timeout": "timeout"},
}
# No real time comes near this, so a larger number marks a failure.
_LONGEST_MS = 1e19
_MS_PER_UNIT = {
    **dict.fromkeys(["ms", "milliseconds", "miliseconds"], 1.0),  # the last is how Kernel Tuner has spelt it
    **{"s": 1e3, "seconds": 1e3, "us": 1e-3, "microseconds": 1e-3, "ns": 1e-6, "nanoseconds": 1e-6},
}
_ERROR, _SAMPLES, _SPREAD = "__error__", "__samples__", "__spread__"
_NUMBER = (int, float)

Entry = dict[str, Any]  # one configuration, as a cache holds it


class _Cache(Struct):
    """Kernel Tuner's own file."""

    tune_params_keys: list[str]
    cache: dict[str, Raw]
    device_name: str | None = None
    kernel_name: str | None = None
    problem_size: Any = None
    objective: str | list[str] | None = None


class _Measurement(Struct, gc=False):
    """One figure of a T4 result."""

    name: str
    value: Any = None
    unit: str | None = None


class _Times(Struct, gc=False):
    """Of the times in a T4 result, those that are the kernel's."""

    runtimes: list[float] | None = None


class _Result(Struct, gc=False):
    """One configuration in T4."""

    configuration: dict[str, Any]
    invalidity: str
    times: _Times | None = None
    measurements: list[_Measurement] = []


class _T4(Struct):
    """The results format that several tuners share."""

    results: Items
    metadata: dict[str, Any] = {}


class _Run(NamedTuple):
    """What either format says of all its configurations."""

    parameters: list[str]
    entries: pd.DataFrame
    objectives: list[str]
    device: Any
    kernel: Any
    problem_size: Any


def _compact(entries: list[Entry]) -> pd.DataFrame:
    """With each list of samples reduced to its length and standard deviation."""
    samples = [entry.pop("times", None) or () for entry in entries]
    counts = np.fromiter(map(len, samples), np.int64, len(samples))
    values = pd.Series(np.fromiter(chain.from_iterable(samples), float, counts.sum()))
    spread = values.groupby(np.repeat(np.arange(len(entries)), counts)).std()
    table = pd.DataFrame(entries, dtype=object).drop(columns="timestamp", errors="ignore")
    return table.assign(**{_SAMPLES: counts, _SPREAD: spread})


def _joined(parts: Iterable[list[Entry]]) -> pd.DataFrame:
    return pd.concat([_compact([]), *map(_compact, parts)], ignore_index=True)


def _read_cache(text: bytes) -> _Run:
    # A running tuner leaves the file open after its latest entry. It lacks up to two closing braces.
    text = text.rstrip().removesuffix(b",").rstrip()
    closings = (b"", b"}}", b"}") if text.endswith((b"}", b"{")) else (b"",)
    errors = []
    for closing in closings:
        try:
            file = decoded(text + closing, _Cache)
            break
        except ValueError as error:
            errors.append(error)
    else:
        raise errors[0]
    objectives = file.objective if isinstance(file.objective, list) else [file.objective or "time"]
    entries = _joined(batches(tuple(file.cache.values()), Entry))
    return _Run(file.tune_params_keys, entries, objectives, file.device_name, file.kernel_name, file.problem_size)


@cache
def _ms_per(unit: str) -> float:
    if unit.lower() not in _MS_PER_UNIT:
        raise ValueError(f"the unit of time {unit!r} is not one of {', '.join(_MS_PER_UNIT)}")
    return _MS_PER_UNIT[unit.lower()]


def _t4_entry(result: _Result, unit: str) -> Entry:
    entry = {}
    for figure in result.measurements:
        is_time = figure.name == "time" and isinstance(figure.value, _NUMBER)
        entry[figure.name] = figure.value * _ms_per(figure.unit or unit) if is_time else figure.value
    runtimes = (result.times and result.times.runtimes) or []
    scale = _ms_per(unit)
    entry["times"] = runtimes if scale == 1 else [time * scale for time in runtimes]
    if runtimes and "time" not in entry:
        entry["time"] = sum(runtimes) / len(runtimes) * scale
    if result.invalidity != "correct":
        entry[_ERROR] = result.invalidity
    entry.update(result.configuration)
    return entry


def _read_t4(text: bytes) -> _Run:
    file = decoded(text, _T4)
    unit = str(file.metadata.get("timeunit") or "ms")
    parameters: dict[str, Any] = {}

    def entries(results: list[_Result]) -> list[Entry]:
        for result in results:
            parameters.update(result.configuration)
        return [_t4_entry(result, unit) for result in results]

    table = _joined(map(entries, batches(file.results, _Result)))
    about = file.metadata.get
    return _Run(list(parameters), table, ["time"], about("device"), about("kernel_name"), about("problem_size"))


def _is_text(column: pd.Series) -> pd.Series:
    return column.map(type).eq(str)


def _typed(column: pd.Series) -> pd.Series:
    """In the type that all its values have. A macro's 1 does not become 1.0 beside a 0.5."""
    types = set(map(type, column))
    if list in types:
        return column.map(lambda value: tuple(value) if isinstance(value, list) else value)
    return column.infer_objects() if len(types) == 1 else column


def _outcomes(run: _Run) -> pd.DataFrame:
    """The status, with the time or the reason why there is none. A run that measured no times has failed no row."""
    told = run.entries.reindex(columns=list(dict.fromkeys(["time", *run.objectives, _ERROR]))).astype(object)
    for text in told["time"][_is_text(told["time"])].unique():
        if text[:1].isdigit():
            raise ValueError(f"the time {text!r} is text, where a tuner writes a number")
    time_ms = pd.to_numeric(told["time"].mask(told["time"].map(type).isin([list, dict])), errors="coerce")
    is_real_time = (time_ms > 0) & (time_ms < _LONGEST_MS)
    has_other_objective = told.drop(columns=["time", _ERROR]).notna().any(axis="columns")
    needs_time = time_ms.notna() | (~has_other_objective & time_ms.notna().any())
    reason = pd.Series("", told.index, object)
    reason[needs_time & ~is_real_time] = [f"the time is {time!r}" for time in told["time"][needs_time & ~is_real_time]]
    for _, column in told.items():
        reason = reason.mask(_is_text(column) & (column != ""), column)
    is_ok = reason == ""
    is_timed = is_ok & is_real_time
    outcomes = {
        "status": reason.map(_STATUS).fillna("crashed").mask(is_ok, "ok").astype(str),
        "reason": reason.astype(str),
        "time_us": (time_ms * 1e3).where(is_timed),
        "noise": (run.entries[_SPREAD] / time_ms).where(is_timed),
        "samples": run.entries[_SAMPLES].clip(lower=1).where(is_timed, 0),
    }
    return pd.DataFrame(outcomes)


def _metrics(run: _Run) -> dict[str, pd.Series]:
    """The entries' other numbers, without the times that the tuner spent on its own work."""
    metrics = {}
    for name, column in run.entries.items():
        is_time = name == "time" or name.endswith("_time")
        has_column = name in (*run.parameters, *COLUMNS, _SAMPLES, _SPREAD)
        if not is_time and not has_column:
            numbers = column.where(column.map(type).isin([int, float, bool]))
            if numbers.notna().any():
                metrics[name] = numbers.infer_objects()
    return metrics


def _knob_name(parameter: str) -> str:
    """A tuned parameter's column, which must not be one of those that every row has."""
    is_taken = parameter in COLUMNS and parameter != "block_size"
    return f"param_{parameter}" if is_taken else parameter


def _table(run: _Run) -> pd.DataFrame:
    if run.entries.empty:
        return to_table([])
    knobs = {_knob_name(name): _typed(run.entries[name]) for name in run.parameters}
    sides = [pd.to_numeric(run.entries[name]) for name in BLOCK_AXES if name in run.parameters]
    block_size = {"block_size": pd.concat(sides, axis="columns").prod(axis="columns")} if sides else {}
    in_common = {
        "device": run.device or "an unnamed device",
        "workload": run.kernel,
        "problem_id": str(run.problem_size),
        "backend": "kernel_tuner",
        "timer": "Kernel Tuner's mean",
        "checked": False,
        "recorded": True,
    }
    # A column at a time, since a cache may hold a million rows.
    blank = to_table([make_row(dict.fromkeys(knobs), in_common)])
    table = blank.take(np.zeros(len(run.entries), int)).reset_index(drop=True)
    for name, column in chain(block_size.items(), knobs.items(), _metrics(run).items(), _outcomes(run).items()):
        table[name] = column
    return table


def _read(file: Path, kind: str) -> pd.DataFrame:
    read = _read_t4 if kind == formats.T4_RESULTS else _read_cache
    try:
        return _table(read(json_bytes(file)))
    except (KeyError, TypeError, OverflowError) as error:
        problem = f"{error} is missing" if isinstance(error, KeyError) else error
        raise ValueError(f"it is not {kind}, or is cut off: {problem}") from None


def best_as_launch(file: Path, kind: str) -> pd.DataFrame:
    """The fastest configuration, which is the one that an application would launch. No tuner records its grid."""
    table = _read(file, kind)
    timed = table[table["time_us"].notna() & table["block_size"].notna()]
    if timed.empty:
        raise ValueError(
            f"it is {kind} with no time for a block size, so no launch can be judged. "
            f"tk.read_kernel_tuner gives its rows. {formats.RECORD_EITHER}"
        )
    best = timed.nsmallest(1, "time_us")
    launch = best[["block_size", "time_us"]].assign(kernel=best["workload"].fillna("the tuned kernel"))
    return as_launches(launch.assign(device=best["device"].replace("an unnamed device", None)), profiler=TUNER)


def read_kernel_tuner(path: FilePath) -> pd.DataFrame:
    """A tuner's results as a table like a sweep's, with a row for each configuration and times in µs.

    `best` and the charts take it. A parameter with the name of a result column gets the prefix `param_`. If the tuner
    measured something other than time, give `best` that column as its `objective`.

    Args:
        path: A Kernel Tuner cache, or T4 results, as Kernel Tuner and KTT write them. It may be gzipped. A cache that
            was never closed, as after an interrupt, reads like any other.
    """
    with plain_file(path) as file:
        kind = formats.format_of(file, head_of(file))
        formats.require(kind, "read_kernel_tuner", "a Kernel Tuner cache or T4 results")
        return _read(file, kind)
