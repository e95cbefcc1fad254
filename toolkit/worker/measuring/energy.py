"""The energy of one run, from the board's counter over a loop of them. docs/limits.md gives the method."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import ceil, nan
from statistics import linear_regression, median
from typing import Any, NamedTuple

from ...runtime.gpu import Gpu
from ...runtime.timing.sensors import SENSORS, Clocks, Sensors
from ...runtime.timing.timers import Action, GpuTimer
from ..machine import Settings
from ..messages import Request
from .disturbance import EVERY_TURN_SHARE, SHORTEST_PROBE_US, Disturbed
from .measurement import Measure, Measurement
from .observers import Observer
from .runner import DeviceRunner
from .setup import Setup
from .trial import TIMED_POISON, Trial

# Power and clocks follow a change of work within this time. Then the counter is read over this many of its steps, and
# at least this long: NVML's takes ten a second, and AMD's far more.
SETTLE_S, LEAST_EDGES, LEAST_WINDOW_S = 0.3, 6, 0.45
POLL_S, STILL_S = 0.002, 1.0  # a counter that stands still this long does not work
# The host queues a batch while the one before it runs. A much longer queue would fill the driver's.
BATCH_US, MOST_PER_BATCH = 10_000, 100
# Less than this share of a loop is not worth a loop of its own to take out.
SMALL_SHARE = 0.03
LEAST_RESTORING_US = 0.3  # a reading below it is of no launch at all
IDLE_US = 1000


class NoSensor(RuntimeError):
    """Energy cannot be measured here."""


class Edge(NamedTuple):
    """A step of the counter."""

    at_s: float
    joules: float


class Draw(NamedTuple):
    """What the board did over a loop."""

    watts: float
    period_us: float  # of one pass
    starved_share: float  # of the batches, before which the GPU had run out of work
    clocks: Clocks


class Cost(NamedTuple):
    """Of one pass of a loop, while the GPU worked on it."""

    joules: float
    time_us: float


def watch_counter(sensors: Sensors, stop: threading.Event, least_edges: int, least_s: float) -> list[Edge]:
    """Each step is timed between the reading that first shows it and the one before. Raises `NoSensor`."""
    edges: list[Edge] = []
    last = Edge(time.perf_counter(), sensors.joules())
    moved_at_s = last.at_s
    while len(edges) < least_edges or edges[-1].at_s - edges[0].at_s < least_s:
        if stop.wait(POLL_S):
            break
        now = Edge(time.perf_counter(), sensors.joules())
        if now.joules < last.joules:  # it wrapped around
            edges.clear()
        elif now.joules > last.joules:
            moved_at_s = (last.at_s + now.at_s) / 2
            edges.append(Edge(moved_at_s, now.joules))
        elif now.at_s > moved_at_s + STILL_S:
            raise NoSensor("the GPU's energy counter does not move")
        last = now
    return edges


def open_sensors(runner: DeviceRunner) -> Sensors:
    """Raises `NoSensor`, with what would help."""
    backend = runner.backend
    if not isinstance(backend, Gpu):
        raise NoSensor("energy=True needs a GPU's sensor, and the emulator has none")
    kind = SENSORS[backend.device.vendor]
    try:
        sensors = kind(backend.bus_id)
        sensors.clocks()
        watch_counter(sensors, threading.Event(), 1, 0)
    except ModuleNotFoundError:
        raise NoSensor(f"energy=True needs the library for the GPU's sensors: pip install {kind.package}") from None
    except Exception as error:
        raise NoSensor(f"{kind.package} finds no energy sensor on {backend.device.name}: {error!r}") from None
    return sensors


def _sensors_of(runner: DeviceRunner) -> Sensors:
    runner.sensors = runner.sensors or open_sensors(runner)
    return runner.sensors


@dataclass(frozen=True)
class RequireSensor(Request[None]):
    """Raises `NoSensor`, before any row is measured."""

    def answer(self, runner: DeviceRunner) -> None:
        _sensors_of(runner)


class Meter:
    """Runs loops, and reads the sensors beside them on a thread, since a reading can take milliseconds.

    `new_event` makes a GPU event, and `idle` keeps the GPU awake for `IDLE_US` with one thread. `heartbeat` comes
    before each batch.
    """

    def __init__(self, sensors: Sensors, new_event: Callable[[], Any], idle: Action, heartbeat: Action) -> None:
        self._sensors, self._new_event, self._idle, self._heartbeat = sensors, new_event, idle, heartbeat

    def _read(self, stop: threading.Event, least_s: float) -> tuple[list[Edge], Clocks]:
        stop.wait(SETTLE_S)
        return watch_counter(self._sensors, stop, LEAST_EDGES, least_s), self._sensors.clocks()

    def _batch(self, action: Action, passes: int) -> Any:
        self._heartbeat()
        for _ in range(passes):
            action()
        event = self._new_event()
        event.record()
        return event

    def draw(self, action: Action, busy_us: float) -> Draw:
        """`busy_us` is how long the GPU takes over one pass."""
        passes = min(ceil(BATCH_US / busy_us), MOST_PER_BATCH)
        ends: list[tuple[float, bool]] = []  # when each batch was seen to end, and whether the next came too late
        stop = threading.Event()
        with ThreadPoolExecutor(1) as thread:
            reading = thread.submit(self._read, stop, max(LEAST_WINDOW_S, 3 * busy_us / 1e6))
            try:
                running = self._batch(action, passes)
                while not reading.done():
                    queued = self._batch(action, passes)
                    was_late = bool(running.done)
                    running.synchronize()
                    ends.append((time.perf_counter(), was_late))
                    running = queued
                running.synchronize()
            finally:
                stop.set()
        edges, clocks = reading.result()
        ends = [end for end in ends if end[0] >= edges[0].at_s]
        if len(ends) < 2:
            raise Disturbed("the loop of launches stalled while its energy was measured: measure again")
        period_us = (ends[-1][0] - ends[0][0]) / (len(ends) - 1) / passes * 1e6
        watts = linear_regression([edge.at_s for edge in edges], [edge.joules for edge in edges]).slope
        return Draw(watts, period_us, sum(was_late for _, was_late in ends) / len(ends), clocks)

    @cached_property
    def _idle_watts(self) -> float:
        return self.draw(self._idle, IDLE_US).watts

    def _cost(self, draw: Draw, busy_us: float) -> Cost:
        """Without the gaps in which the GPU waited for Python. A loop that is slow but never starved has low clocks."""
        joules, gap_us = draw.watts * draw.period_us / 1e6, draw.period_us - busy_us
        if draw.starved_share > SMALL_SHARE and gap_us > SMALL_SHARE * draw.period_us:
            return Cost(joules - self._idle_watts * gap_us / 1e6, busy_us)
        return Cost(joules, draw.period_us)

    def columns(self, prepare: Action, prepare_us: float, run: Action, run_us: float) -> dict[str, float]:
        """For `run` alone, though each needs `prepare` before it."""

        def both() -> None:
            prepare()
            run()

        draw = self.draw(both, prepare_us + run_us)
        whole = self._cost(draw, prepare_us + run_us)
        if prepare_us > SMALL_SHARE * run_us:
            spent = self._cost(self.draw(prepare, prepare_us), prepare_us)
        else:
            spent = Cost(*(part * prepare_us / (prepare_us + run_us) for part in whole))
        own = Cost(whole.joules - spent.joules, whole.time_us - spent.time_us)
        if own.joules < SMALL_SHARE * draw.watts * draw.period_us / 1e6 or own.time_us <= 0:
            own = Cost(nan, nan)  # it is lost in what was taken out
        return {"joules": own.joules, "watts": own.joules / own.time_us * 1e6, **draw.clocks._asdict()}


class Energy(Observer):
    """Adds `joules`, `watts` and the clocks. It is made in the worker."""

    def __init__(self, runner: DeviceRunner, cache: str) -> None:
        sensors = _sensors_of(runner)
        assert isinstance(runner.timer, GpuTimer)
        self._timer, self._is_cold = runner.timer, cache == "cold"

        def heartbeat() -> None:
            runner.channel.enter("running")  # so that the timeout is for one batch, and not for the whole loop
            runner.require_full_clocks()

        new_event = partial(runner.backend.xp.cuda.Event, disable_timing=True)
        self._meter = Meter(sensors, new_event, partial(self._timer.idle, IDLE_US), heartbeat)

    def _preparation(self, trial: Trial) -> Action:
        """Whatever a run updates is restored. Thousands of runs on their own results would soon work on infinities."""
        updated = trial.changed(set(trial.mutable) - set(trial.setup.outputs))

        def prepare() -> None:
            trial.restore(TIMED_POISON, updated)
            if self._is_cold:
                self._timer.flush_caches()

        return prepare

    def _require_alone(self) -> None:
        """The counter holds any other process's work too."""
        probes = (self._timer.watch(SHORTEST_PROBE_US) for _ in range(2))
        if all(probe.lost_us > EVERY_TURN_SHARE * probe.passed_us for probe in probes):
            raise Disturbed("another process is using the GPU, and its energy would count: measure again after it")

    def while_held(self, trial: Trial) -> dict[str, Any]:
        prepare = self._preparation(trial)
        prepare_us = median(self._timer.sample(prepare, prepare, 5))
        self._require_alone()
        columns = self._meter.columns(
            prepare, prepare_us if prepare_us > LEAST_RESTORING_US else 0, trial.run, trial.facts["time_us"]
        )
        self._require_alone()
        trial.restore(TIMED_POISON)
        trial.run()  # so that the metrics see what one run leaves
        return columns


@dataclass(frozen=True)
class _WithEnergy:
    """Makes a kind of measurement with `Energy` among its observers."""

    kind: Callable[[Any, Any, Settings], Measurement[Any]]

    def __call__(self, runner: DeviceRunner, setup: Setup, settings: Settings) -> Measurement[Any]:
        observers = Energy(runner, settings.cache), *settings.observers
        return self.kind(runner, setup, replace(settings, observers=observers))


def with_energy(request: Measure) -> Measure:
    return replace(request, kind=_WithEnergy(request.kind))
