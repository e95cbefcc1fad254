"""The sizes that a study accepts from a control, and what it says when a small device runs less."""

from collections.abc import Callable
from typing import Any

from ..geometry.validate import whole
from ..worker.data.config import Config


def is_within(value: Any, most: int) -> bool:
    """Whether it is a whole number from 1 to `most`."""
    return isinstance(value, int) and 1 <= value <= most


def within(name: str, value: Any, most: int) -> int:
    """`value`, if it is a whole number from 1 to `most`."""
    if whole(name, value, 1) > most:
        raise ValueError(f"{name}={value} is too large: it must be at most {most:,}")
    return int(value)


def bounded(knob: str, most: int) -> dict[str, Callable[[Config], bool]]:
    """A workload's constraint on one knob."""
    return {f"{knob} must be a whole number from 1 to {most:,}": lambda c: is_within(c[knob], most)}


def size_note(asked: int, run: int, unit: str) -> str:
    """Nothing, if the size that was asked for is the one that ran."""
    return "" if run == asked else f"{run:,} {unit} ran, not {asked:,}: a device this small gets a small problem"
