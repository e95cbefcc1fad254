"""What a workload and a function share: data that is restored, results that are checked, and the row."""

import threading
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from math import isnan, prod
from typing import Any, Generic, TypeVar

from ..geometry.device import DeviceSpec
from ..geometry.validate import by_name, extent
from ..results.rows import COLUMNS, ENERGY_COLUMNS, LIMIT_COLUMNS, Knobs, Row
from ..runtime.errors import Crashed, Infeasible, TimedOut, Wrong
from ..worker.data.config import Config
from ..worker.data.functions import freeze_functions
from ..worker.data.values import Buffer, buffers
from ..worker.handle import Worker
from ..worker.machine import Machine, Settings
from ..worker.measuring.checks import FunctionFailed
from ..worker.measuring.energy import with_energy
from ..worker.measuring.measurement import Measure, Measured, Relaunching
from ..worker.measuring.setup import Setup
from .constraints import Constraints
from .identity import problem_id, problem_knobs
from .inputs import Inputs
from .job import Job
from .kernel.launches import collapsed

OwnSetup = TypeVar("OwnSetup", bound=Setup)


class CheckedJob(Job, Generic[OwnSetup]):
    """A subclass sets `_inputs` before it calls this constructor."""

    can_race = True
    _inputs: Inputs
    _version_id: str

    def __init__(self, knobs: Mapping[str, Any] | None, constraints: Constraints) -> None:
        super().__init__(knobs, constraints)
        self._inputs.knobs = self.knobs
        self._problem_ids: dict[str, str] = {}  # by the problem knobs' values
        self._may_relaunch = True

    @abstractmethod
    def _setup(self, config: Knobs, device: DeviceSpec) -> OwnSetup:
        """Raises `Infeasible`."""

    @abstractmethod
    def _describe(self, setup: OwnSetup, device: DeviceSpec) -> Row:
        """The columns that need no run."""

    def _describe_known(self, setup: OwnSetup, known: Any, device: DeviceSpec) -> Row:
        """The columns for what the worker reports on the way."""
        return {}

    @abstractmethod
    def _request(self, setup: OwnSetup, settings: Settings, device: DeviceSpec) -> Measure: ...

    def _take_functions(
        self, check: Callable[[Config], Any] | None, metrics: Mapping[str, Callable[[Config], Any]] | None
    ) -> None:
        metrics = by_name("metrics", metrics)
        if taken := set(metrics) & {*COLUMNS, *self.knobs, "check"}:
            raise ValueError(f"a metric cannot be called {taken.pop()}, because results use that name")
        self._metric_names = list(metrics)
        self._empty_columns(self.knobs)
        functions = {**metrics, "check": check} if check else dict(metrics)
        if functions:
            self._inputs.functions = freeze_functions(functions)

    def _empty_columns(self, knobs: Iterable[str], energy: bool = False) -> Row:
        """Those that only some jobs' rows have. It raises if the job has another use for one's name."""
        names = [*(LIMIT_COLUMNS if self._inputs.work else ()), *(ENERGY_COLUMNS if energy else ())]
        for name in (*knobs, *self._metric_names):
            if name in names:
                raise ValueError(f"a knob or a metric cannot be called {name} here, because these rows use that name")
        return dict.fromkeys(names)

    def constraint_values(self, config: Knobs, machine: Machine) -> dict[str, Any]:
        values = dict(self._inputs.arguments.numbers)
        if self._inputs.size.fixed:
            values["size"] = collapsed(self._inputs.size.fixed)
        return values | super().constraint_values(config, machine)

    def fingerprint(self, config: Knobs, machine: Machine) -> str:
        try:
            if unmet := self.unmet_constraint(config, machine):
                return unmet
            setup, work = self._setup(config, machine.gpu), self._inputs.work
        except Infeasible as error:
            return str(error)
        return f"{setup.fingerprint()} {work.amounts(setup)}" if work else setup.fingerprint()

    def refresh(self) -> None:
        self._problem_ids = {}
        self._inputs.work.forget_limits()
        self._inputs.size.forget_if_changed()
        self._inputs.arguments.forget_if_changed()

    def problem_knobs(self, config: Knobs, machine: Machine) -> list[str]:
        try:
            return problem_knobs(self._inputs, config, self._setup(config, machine.gpu))
        except Infeasible:
            return super().problem_knobs(config, machine)

    def arrays(self, config: Knobs, machine: Machine) -> list[Buffer]:
        return list(buffers(self._setup(config, machine.gpu).arguments).values())

    def _problem_id(self, setup: OwnSetup, knobs: list[str]) -> str:
        return problem_id(self._inputs, setup, knobs)

    def _measured(
        self, setup: OwnSetup, worker: Worker, settings: Settings, stop: threading.Event | None, row: Row
    ) -> Measured:
        """If it fails after it was given its own results, it is measured again and never given them."""
        device, was_relaunched = worker.machine().gpu, False

        def note(known: object) -> None:
            nonlocal was_relaunched
            if isinstance(known, Relaunching):
                was_relaunched = True
            else:
                row.update(self._describe_known(setup, known, device))

        def measure(may_relaunch: bool) -> Measured:
            request = self._request(replace(setup, may_relaunch=may_relaunch), settings, device)
            request = with_energy(request) if settings.energy else request
            return worker.call(request, settings.timeout_s, stop, note)

        try:
            return measure(self._may_relaunch)
        except (Crashed, FunctionFailed, TimedOut, Wrong):
            if not was_relaunched:
                raise
        measured = measure(may_relaunch=False)
        self._may_relaunch = False
        return measured

    def measure(
        self, config: Knobs, worker: Worker, settings: Settings, stop: threading.Event | None, row: Row
    ) -> None:
        device = worker.machine().gpu
        row |= {"checked": self._inputs.is_checked, "cache": settings.cache, "version_id": self._version_id}
        row |= self._empty_columns(config, settings.energy)
        setup, work = self._setup(config, device), self._inputs.work
        amounts = work.amounts(setup) if work else None
        problem = problem_knobs(self._inputs, config, setup)
        values = repr([(name, config[name]) for name in problem])
        if values not in self._problem_ids:
            self._problem_ids[values] = self._problem_id(setup, problem)
        row |= {"problem_knobs": " ".join(problem), "problem_id": self._problem_ids[values]}
        row |= self._describe(setup, device)
        if settings.compile_failure:
            raise settings.compile_failure.with_traceback(None)
        measured = self._measured(setup, worker, settings, stop, row)
        time_us, noise, samples = measured.time_us
        row |= {"time_us": time_us, "noise": noise, "samples": samples, "reason": "; ".join(measured.notes)}
        if setup.config["size"] is not None:
            row["items_per_s"] = prod(extent("size", setup.config["size"], 0)) / time_us * 1e6
        row |= measured.columns
        if settings.energy and isnan(row["joules"]):
            row["reason"] = "; ".join(
                [*measured.notes, "its energy is too small to tell from that of the loop around it"]
            )
        if amounts:
            row |= work.columns(amounts, time_us, settings.cache, worker)
