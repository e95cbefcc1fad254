"""The bytes that a run moves and the operations that it does, and the columns that follow from them."""

from collections.abc import Callable
from contextlib import suppress
from math import inf

from ..geometry.validate import amount, one_of
from ..results.limits import FLOP_TYPES, Amounts, Limits, nearest_limit, rates
from ..results.rows import Row
from ..runtime.errors import KernelError
from ..worker.data.config import Config, value_for
from ..worker.data.values import buffers
from ..worker.handle import Worker
from ..worker.measuring.limits import DeviceLimits, kept_limits
from ..worker.measuring.setup import Setup

Amount = float | Callable[[Config], float] | None


class Work:
    """As a job was told it. It is false if the job was told nothing."""

    def __init__(self, bytes_moved: Amount = None, flops: Amount = None, flop_type: str | None = None) -> None:
        if (flops is None) != (flop_type is None):
            raise ValueError(
                f"flops= and flop_type= need each other, since each type has its own limit: {', '.join(FLOP_TYPES)}"
            )
        self._flop_type = None if flop_type is None else one_of("flop_type", flop_type, FLOP_TYPES)
        both = {"bytes_moved": bytes_moved, "flops": flops}
        self._given = {
            name: each if callable(each) else amount(name, each) for name, each in both.items() if each is not None
        }
        self._limits: dict[str, Limits | None] = {}  # by the device's name

    def __bool__(self) -> bool:
        return bool(self._given)

    def forget_limits(self) -> None:
        """Limits that could not be measured are tried for once in each session, and not for each row."""
        self._limits = {}

    def amounts(self, setup: Setup) -> Amounts:
        values = setup.arguments | setup.config
        found = {name: amount(name, value_for(given, values)) for name, given in self._given.items()}
        # What a function returns is among the expected results alone.
        arrays = {path: want.snapshot for path, want in setup.expected.items()} | buffers(setup.arguments)
        held_bytes = sum(each.layout.size_bytes for each in arrays.values())
        data_bytes = min(found.get("bytes_moved", 0), held_bytes or inf)
        return Amounts(found.get("bytes_moved"), found.get("flops"), self._flop_type, data_bytes)

    def _limits_of(self, worker: Worker) -> Limits | None:
        machine = worker.machine()
        if machine.name not in self._limits:
            limits = kept_limits(machine)
            with suppress(KernelError):  # the row's time is good without them
                limits = limits or worker.call(DeviceLimits(machine))
            self._limits[machine.name] = limits
        return self._limits[machine.name]

    def columns(self, amounts: Amounts, time_us: float, cache: str, worker: Worker) -> Row:
        if worker.machine().backend == "emulator":
            return rates(amounts, time_us)
        return rates(amounts, time_us) | nearest_limit(amounts, time_us, cache, self._limits_of(worker))
