"""How large a study's problem is. The device that runs a row decides, since the caller may have another or none."""

from collections.abc import Callable
from typing import Any

from ..geometry.device import DeviceSpec
from ..geometry.validate import whole
from ..jobs.kernel.workload import Workload
from ..worker.data.config import Config
from ..worker.kernel.plan import Plan


def size_for(device: DeviceSpec, n: int | None, full: int, small: int) -> int:
    """`n`, or else a size that fills an ordinary GPU, or that a small device finishes at once."""
    if n is not None:
        return whole("n", n, 1)
    return small if device.is_small else full


def size_by_device(n: int | None, full: int, small: int) -> Callable[[Config], int]:
    """`size_for` as a workload's function. A bad `n` is refused now."""
    given = None if n is None else whole("n", n, 1)
    return lambda c: size_for(c.device, given, full, small)


def capped_for(device: DeviceSpec, count: int, small: int) -> int:
    """`count`, or on a small device no more than it finishes at once."""
    return min(count, small) if device.is_small else count


class SizedWorkload(Workload):
    """A workload whose data all follow the device's size, and no knob.

    Any other workload leaves what follows the device out of its `problem_id`, which here would leave nothing.
    """

    def _problem_id(self, setup: Plan, knobs: list[str]) -> str:
        return super()._problem_id(setup, [*knobs, "device"])


def _is_within(value: Any, most: int) -> bool:
    """Whether it is a whole number from 1 to `most`."""
    return isinstance(value, int) and 1 <= value <= most


def within(name: str, value: Any, most: int, least: int = 1) -> int:
    """`value`, if it is a whole number from `least` to `most`."""
    if whole(name, value, least) > most:
        raise ValueError(f"{name}={value} is above the limit of {most:,}")
    return int(value)


def bounded(knob: str, most: int) -> dict[str, Callable[[Config], bool]]:
    """A workload's constraint on one knob."""
    return {f"{knob} must be a whole number from 1 to {most:,}": lambda c: _is_within(c[knob], most)}


def size_note(asked: int, run: int, unit: str) -> str:
    """Nothing, if the size that was asked for is the one that ran."""
    return "" if run == asked else f"{run:,} {unit} ran, not {asked:,}: a device this small gets a small problem"
