"""Kernel Tuner's cache files, as tables shaped like a sweep's."""

import json
from contextlib import suppress
from math import isfinite, prod
from typing import Any

import numpy as np
import pandas as pd

from ..results.rows import COLUMNS, Row, make_row, to_table
from .launches import FilePath, open_text

_STATUS = {"CompilationFailedConfig": "compile_error", "InvalidConfig": "infeasible"}


def _row(cache: dict[str, Any], entry: dict[str, Any]) -> Row:
    given = {name: entry[name] for name in cache["tune_params_keys"]}
    given = {name: tuple(value) if isinstance(value, list) else value for name, value in given.items()}
    knobs = {f"param_{name}" if name in COLUMNS and name != "block_size" else name: v for name, v in given.items()}
    sides = [given[name] for name in ("block_size_x", "block_size_y", "block_size_z") if name in given]
    fields: Row = {"block_size": prod(sides)} if sides else {}
    fields |= {"device": cache.get("device_name") or "an unnamed device", "workload": cache.get("kernel_name")}
    fields |= {"backend": "kernel_tuner", "timer": "Kernel Tuner's mean", "checked": False, "recorded": True}
    # The entry's other numbers are metrics. Its other times are the tuner's own, in milliseconds.
    for name, value in entry.items():
        if name not in (*given, *COLUMNS, "time") and not name.endswith("_time") and isinstance(value, int | float):
            fields[name] = value
    failure = entry.get("__error__") or entry.get(cache.get("objective", "time"))
    if isinstance(time_ms := entry.get("time"), str) and time_ms[:1].isdigit():
        raise ValueError(f"the time {time_ms!r} is text, where Kernel Tuner writes a number")
    if (
        isinstance(failure, str)
        or not isinstance(time_ms, int | float)
        or not (isfinite(time_ms) and 0 < time_ms < 1e19)
    ):
        reason = failure if isinstance(failure, str) else f"the time is {time_ms!r}"
        return make_row(knobs, fields | {"status": _STATUS.get(reason, "crashed"), "reason": reason})
    times_ms = entry.get("times") or [time_ms]
    noise = float(np.std(times_ms, ddof=1)) / time_ms if len(times_ms) > 1 else None
    return make_row(
        knobs, fields | {"status": "ok", "time_us": time_ms * 1e3, "noise": noise, "samples": len(times_ms)}
    )


def read_kernel_tuner(path: FilePath) -> pd.DataFrame:
    """A row for each configuration. A cache that was never closed, as after an interrupt, reads like any other."""
    text = open_text(path).strip()
    if not text.startswith("{"):
        raise ValueError(f"{path} is not a Kernel Tuner cache, which is a JSON object in UTF-8")
    # A running tuner leaves the file open after its latest entry. It lacks up to two closing braces.
    for closing in ("", "}}", "}"):
        with suppress(json.JSONDecodeError):
            cache = json.loads(text.removesuffix(",") + closing)
            if not closing or text.removesuffix(",").rstrip().endswith(("}", "{")):
                break
    else:
        raise ValueError(f"{path} is cut off inside an entry, or is not JSON")
    try:
        return to_table(_row(cache, entry) for entry in cache["cache"].values())
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        problem = f"{error} is missing" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is not a Kernel Tuner cache, or is cut off: {problem}") from None
