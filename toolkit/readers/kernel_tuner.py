"""Kernel Tuner's cache files, as tables shaped like a sweep's."""

import json
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from ..results.rows import COLUMNS, Row, make_row, to_table
from .launches import FilePath, open_text

_STATUS = {"CompilationFailedConfig": "compile_error", "InvalidConfig": "infeasible"}
_BLOCK_SIDES = ("block_size_x", "block_size_y", "block_size_z")
# No real time comes near this, so a larger number marks a failure.
_LONGEST_MS = 1e19

JsonObject = dict[str, Any]


def _knob_name(parameter: str) -> str:
    """A tuned parameter's column, which must not be one of those that every row has."""
    is_taken = parameter in COLUMNS and parameter != "block_size"
    return f"param_{parameter}" if is_taken else parameter


def _metrics(entry: JsonObject, parameters: Row) -> Row:
    """The entry's other numbers, without the times that the tuner spent on its own work."""
    metrics = {}
    for name, value in entry.items():
        is_time = name == "time" or name.endswith("_time")
        has_column = name in parameters or name in COLUMNS
        if isinstance(value, int | float) and not is_time and not has_column:
            metrics[name] = value
    return metrics


def _failure(cache: JsonObject, entry: JsonObject) -> str | None:
    """Why the entry has no time, if it has none."""
    named = entry.get("__error__") or entry.get(cache.get("objective", "time"))
    time_ms = entry.get("time")
    if isinstance(time_ms, str) and time_ms[:1].isdigit():
        raise ValueError(f"the time {time_ms!r} is text, where Kernel Tuner writes a number")
    if isinstance(named, str):
        return named
    is_real_time = isinstance(time_ms, int | float) and 0 < time_ms < _LONGEST_MS
    return None if is_real_time else f"the time is {time_ms!r}"


def _outcome(cache: JsonObject, entry: JsonObject) -> Row:
    """The status, with the time or the reason why there is none."""
    reason = _failure(cache, entry)
    if reason is not None:
        return {"status": _STATUS.get(reason, "crashed"), "reason": reason}
    time_ms = entry["time"]
    samples_ms = entry.get("times") or [time_ms]
    noise = float(np.std(samples_ms, ddof=1)) / time_ms if len(samples_ms) > 1 else None
    return {"status": "ok", "time_us": time_ms * 1e3, "noise": noise, "samples": len(samples_ms)}


def _row(cache: JsonObject, entry: JsonObject) -> Row:
    parameters = {}
    for name in cache["tune_params_keys"]:
        value = entry[name]
        parameters[name] = tuple(value) if isinstance(value, list) else value
    fields: Row = {
        "device": cache.get("device_name") or "an unnamed device",
        "workload": cache.get("kernel_name"),
        "problem_id": str(cache.get("problem_size")),
        "backend": "kernel_tuner",
        "timer": "Kernel Tuner's mean",
        "checked": False,
        "recorded": True,
    }
    sides = [parameters[name] for name in _BLOCK_SIDES if name in parameters]
    if sides:
        fields["block_size"] = prod(sides)
    knobs = {_knob_name(name): value for name, value in parameters.items()}
    return make_row(knobs, fields | _metrics(entry, parameters) | _outcome(cache, entry))


def _load(path: FilePath) -> JsonObject:
    text = open_text(path).strip()
    if not text.startswith("{"):
        raise ValueError(f"{path} is not a Kernel Tuner cache, which is a JSON object in UTF-8")
    # A running tuner leaves the file open after its latest entry. It lacks up to two closing braces.
    text = text.removesuffix(",")
    ends_between_entries = text.rstrip().endswith(("}", "{"))
    closings = ("", "}}", "}") if ends_between_entries else ("",)
    for closing in closings:
        try:
            return json.loads(text + closing)
        except json.JSONDecodeError:
            continue
    raise ValueError(f"{path} is cut off inside an entry, or is not JSON")


def read_kernel_tuner(path: FilePath) -> pd.DataFrame:
    """A Kernel Tuner cache as a table like a sweep's, with a row for each configuration and times in µs.

    `best` and the charts take it. A parameter with the name of a result column gets the prefix `param_`.

    Args:
        path: The cache's JSON file. One that was never closed, as after an interrupt, reads like any other.
    """
    cache = _load(path)
    try:
        return to_table(_row(cache, entry) for entry in cache["cache"].values())
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        problem = f"{error} is missing" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is not a Kernel Tuner cache, or is cut off: {problem}") from None
