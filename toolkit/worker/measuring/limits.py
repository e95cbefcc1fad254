"""Measuring a device's limits, once, and keeping them on disk."""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import product

from ...geometry.validate import ceil_div
from ...paths import cache_path, code_digest, write_whole
from ...results.limits import Limits
from ...runtime.errors import Infeasible
from ...runtime.kernel import Kernel
from ...runtime.timing.timers import Action, GpuTimer
from ...runtime.variant import Variant, shipped_source
from ...runtime.waves import Wave, dispatch
from ..data.snapshots import digest_of
from ..machine import Machine
from ..messages import Request
from .disturbance import QUIET_SHARE, SHORTEST_PROBE_US, Disturbed
from .runner import DeviceRunner

PACKS, PACK_BYTES, STEPS = 4, 16, 512  # as limits.cu uses them
_ARITHMETIC = list(product({"float32": "float", "float64": "double"}.items(), ("false", "true")))
# For each CU, so that a launch takes a few hundred microseconds: long beside its start, and short beside a turn.
READ_BYTES, BLOCKS, ROUNDS = 8 * 2**20, 32, 16
BLOCK_SIZES = (256, 512)
# As shares of the last-level cache, from an eighth to four times. Its size is a guess on AMD, and not all of it serves.
REREAD_SHARES = [2 ** (third / 3) for third in range(-9, 7)]
MEMORY_CACHES = 16  # at least this many times the cache is read to find the memory's limit
SAMPLES, TRIES = 5, 3
AFTER_FREEING_S = 0.02  # the driver clears what is freed, which would disturb the next row


def limits_variant(wave: Wave) -> Variant:
    names = "read_tiles", *(f"multiply_add<{real}, {form}>" for (_, real), form in _ARITHMETIC)
    macros = ("PACKS", str(PACKS)), ("STEPS", str(STEPS))
    return Variant(shipped_source("runtime/timing/limits.cu"), names, wave, macros)


def _path(machine: Machine) -> str:
    key = digest_of(machine.columns(), machine.variables, code_digest("runtime/timing", "worker/measuring"))
    return cache_path(f"limits-{key[:32]}.json")


def kept_limits(machine: Machine) -> Limits | None:
    with suppress(FileNotFoundError, ValueError, TypeError), open(_path(machine), "rb") as file:
        memory, rereading, flops = json.load(file)
        return Limits(float(memory), [(int(size), float(rate)) for size, rate in rereading], dict(flops))
    return None


def quietly(measure: Callable[[], float], timer: GpuTimer) -> float:
    """What `measure` gives, with no sign of another process just before or after it. Raises `Disturbed`."""
    for _ in range(TRIES):
        before, figure, after = timer.watch(SHORTEST_PROBE_US), measure(), timer.watch(SHORTEST_PROBE_US)
        if all(probe.lost_us <= QUIET_SHARE * probe.passed_us for probe in (before, after)):
            return figure
    raise Disturbed("another process is using the GPU: measure again after it")


class _Survey:
    """The launches that find the limits. Each figure is the best of several, since a limit is a best case."""

    def __init__(self, runner: DeviceRunner, timer: GpuTimer, kernels: tuple[Kernel, ...]) -> None:
        backend = runner.backend
        self._timer, self._cache_bytes, self._units = timer, backend.cache_bytes, backend.device.count()
        self._read, *self._arithmetic = kernels
        wanted_bytes = max(MEMORY_CACHES * self._cache_bytes, READ_BYTES * self._units)
        self._data = backend.allocate(min(wanted_bytes, backend.memory_bytes // 4))
        runner.service.resetter(self._data, 0x5A)()

    def _per_s(self, amount: float, launch: Action) -> float:
        launch()  # which loads the kernel, and fills the cache
        return amount / min(self._timer.sample(launch, launch, SAMPLES)) * 1e6

    def _reading_in(self, data_bytes: int, block_size: int) -> float:
        tile_bytes = block_size * PACKS * PACK_BYTES
        tiles = max(data_bytes // tile_bytes, 1)
        blocks = tiles * ceil_div(READ_BYTES * self._units // tile_bytes, tiles)
        return self._per_s(blocks * tile_bytes, lambda: self._read(blocks, block_size, self._data, tiles, 0))

    def _reading(self, data_bytes: int) -> float:
        return quietly(lambda: max(self._reading_in(data_bytes, size) for size in BLOCK_SIZES), self._timer)

    def _multiplying(self, kernel: Kernel) -> float:
        blocks, block_size = BLOCKS * self._units, BLOCK_SIZES[0]
        flops = 2 * STEPS * ROUNDS * blocks * block_size

        def launch() -> None:
            kernel(blocks, block_size, self._data, ROUNDS)

        return quietly(lambda: self._per_s(flops, launch), self._timer)

    def limits(self) -> Limits:
        """The memory's comes last, when an idle GPU has had time to raise its clocks."""
        sizes = [int(share * self._cache_bytes) for share in REREAD_SHARES]
        rereading = [(size, self._reading(size)) for size in reversed(sizes) if size < self._data.nbytes]
        flops: dict[str, float] = {}
        for ((name, _), _), kernel in zip(_ARITHMETIC, self._arithmetic, strict=True):
            flops[name] = max(flops.get(name, 0), self._multiplying(kernel))
        return Limits(self._reading(self._data.nbytes), rereading[::-1], flops)


def measure_limits(runner: DeviceRunner, timer: GpuTimer) -> Limits:
    """Raises a `KernelError` that says why there are none."""
    backend = runner.backend
    runner.require_full_clocks()  # which also asks anew, for the check at the end
    kernels = backend.compile(limits_variant(dispatch(backend.device, None)))
    with runner.lock(), backend.faults_as_errors():
        try:
            limits = _Survey(runner, timer, kernels).limits()
        except MemoryError:
            raise Infeasible("too little of the device's memory is free to measure its limits") from None
        backend.release_memory()
        time.sleep(AFTER_FREEING_S)
    runner.require_full_clocks()
    return limits


@dataclass(frozen=True)
class DeviceLimits(Request[Limits]):
    """Those that are kept for the caller's view of this machine, or else new ones, which are then kept."""

    machine: Machine
    again: bool = False

    def answer(self, runner: DeviceRunner) -> Limits:
        if not self.again and (kept := kept_limits(self.machine)):
            return kept
        if not isinstance(runner.timer, GpuTimer):
            raise Infeasible("the emulator has no limits that say anything about a GPU")
        if runner.backend.device.is_small:
            raise Infeasible(f"{self.machine.name} has too few CUs for the kernels that measure limits")
        limits = measure_limits(runner, runner.timer)
        write_whole(_path(self.machine), json.dumps(limits).encode())
        return limits
