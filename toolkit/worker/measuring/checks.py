"""Calling a workload's own `check` and metrics, so that a mistake in one costs one row."""

import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ...runtime.errors import KernelError, Wrong
from ..data.config import Config

Function = Callable[[Config], Any]

_OUR_FOLDER = f"{Path(__file__).parents[2]}/"


class FunctionFailed(KernelError):
    """A function of the user's raised an error. The worker is unharmed."""

    status = "crashed"


def failed(what: str, error: Exception) -> FunctionFailed:
    frames = traceback.extract_tb(error.__traceback__)
    frame = next((each for each in reversed(frames) if not each.filename.startswith(_OUR_FOLDER)), frames[-1])
    # cloudpickle drops the file of a function that it sends, and keeps its name and lines.
    where = f"in {frame.name}" if frame.filename == "<dynamic-code>" else frame.filename
    return FunctionFailed(f"{what} raised {type(error).__name__}: {error} ({where}, line {frame.lineno})")


def require_passes(check: Function, config: Config) -> None:
    """It passes by returning nothing, or truth values that are all true."""
    try:
        verdict = check(config)
        values = np.asarray(True if verdict is None else verdict)
    except AssertionError as error:
        raise Wrong(f"check failed: {str(error).strip()}") from None
    except Exception as error:
        raise failed("check", error) from None
    if values.size and values.dtype.kind not in "biu":
        raise Wrong(
            f"check returned {verdict!r:.60}, which is neither true nor false: return a comparison, such as "
            "all(...) or error < limit, or use assert"
        )
    if not values.all():
        raise Wrong("check returned false")


def value_of(name: str, metric: Function, config: Config) -> Any:
    try:
        value = np.asarray(metric(config)).item()
    except Exception as error:
        raise failed(f"the metric {name}", error) from None
    if not isinstance(value, int | float | str | None):
        raise FunctionFailed(f"the metric {name} returned {value!r:.60}, where a column holds a number or text")
    return value
