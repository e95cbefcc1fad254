"""What the sweep loop and the explorer need of a `Workload` or a `Program`."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any

from .. import __version__
from ..schema import Row, make_row
from ..worker.config import Config
from ..worker.handle import Worker
from ..worker.machine import Machine, Settings
from .constraints import Constraints, by_reason, first_unmet
from .knobs import Knob, declare


class Job(ABC):
    title: str
    default_timeout_s: float
    needs_backend: bool
    recording: str | None = None  # the sweep in data/ that the explorer shows when there is no GPU

    def __init__(self, knobs: Mapping[str, Any] | None, constraints: Constraints) -> None:
        self.knobs: dict[str, Knob] = declare(knobs)
        self.constraints = by_reason(constraints)

    @abstractmethod
    def check_knob(self, name: str, value: Any) -> None:
        """Raise if this job cannot take the knob, or the value."""

    @abstractmethod
    def with_defaults(self, knobs: Mapping[str, Any], machine: Machine) -> dict[str, Any]:
        """A whole configuration, from knobs that have been checked."""

    @abstractmethod
    def fingerprint(self, config: Mapping[str, Any], machine: Machine) -> str:
        """Text that changes whenever a stored result stops being true of this configuration."""

    @abstractmethod
    def _measure(
        self,
        config: Mapping[str, Any],
        machine: Machine,
        worker: Worker,
        settings: Settings,
        stop: threading.Event | None,
    ) -> Row: ...

    def values_of(self, name: str) -> list[Any]:
        """What `name=...` sweeps."""
        if name not in self.knobs:
            raise ValueError(f"{name}=... needs declared values: pass a list, or add it to knobs=")
        return self.knobs[name].values

    def usual_knobs(self) -> dict[str, Knob]:
        """What to sweep or show when the caller names nothing."""
        return self.knobs

    def is_single(self, name: str, value: Any) -> bool:
        """Whether a tuple is one value of the knob, and not several to try."""
        return False

    def precompile(self, configs: list[dict[str, Any]], worker: Worker) -> None:  # noqa: B027
        """Get ready for these configurations, if doing so together is quicker."""

    def replaced_by(self, knobs: Iterable[str]) -> set[str]:
        """The declared knobs that set the same thing as one of these, and so give way."""
        return set()

    def constraint_values(self, config: Mapping[str, Any], machine: Machine) -> dict[str, Any]:
        """What a constraint can read."""
        return {**config, "device": machine.device}

    def unmet_constraint(self, config: Mapping[str, Any], machine: Machine) -> str | None:
        if not self.constraints:
            return None
        return first_unmet(self.constraints, Config(self.constraint_values(config, machine)))

    def row(
        self, config: Mapping[str, Any], worker: Worker, settings: Settings, stop: threading.Event | None = None
    ) -> Row:
        """Measure one whole configuration. Call it on the worker's own thread."""
        machine = worker.machine()
        unmet = self.unmet_constraint(config, machine)
        fields = (
            {"status": "infeasible", "reason": unmet}
            if unmet
            else self._measure(config, machine, worker, settings, stop)
        )
        where = {"workload": self.title, "toolkit": __version__, "checked": False, **machine.columns()}
        return make_row(config, where | fields)
