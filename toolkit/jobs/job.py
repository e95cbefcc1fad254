"""What the sweep loop and the explorer need of anything that can be measured."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

from .. import __version__
from ..results.rows import Knobs, Row, make_row
from ..runtime.errors import Infeasible, KernelError
from ..runtime.variant import Variant
from ..worker.data.config import Config
from ..worker.data.values import Buffer
from ..worker.handle import Worker
from ..worker.machine import Machine, Settings
from ..worker.runner import Runner
from .constraints import Constraints, by_reason, first_unmet
from .knobs import Knob, declare


class Job(ABC):
    """Something to measure, such as a `Workload` or a `Program`. Pass it to `measure`, `sweep`, `tune` or `explore`.

    A new kind of job is a subclass that names its `runner`, and sends that requests from `measure`.

    Args:
        knobs: A list of values, or a `Knob`, for each knob that sliders and bare sweeps offer.
        constraints: What a configuration must meet, as text or functions.
    """

    runner: ClassVar[type[Runner]]  # what it needs in the worker process
    default_timeout_s: ClassVar[float]
    can_race: ClassVar[bool] = False  # whether it can be timed briefly, and costs little to time again
    title: str
    recording: str | None = None  # the sweep in data/ that the explorer shows when there is no GPU
    goal: str | None = None  # "min" or "max", if rows are ranked by a `figure` and not by their time

    def __init__(self, knobs: Mapping[str, Any] | None, constraints: Constraints) -> None:
        self.knobs: dict[str, Knob] = declare(knobs)
        self.constraints = by_reason(constraints)

    def __dir__(self) -> list[str]:
        """For completion. The methods are the engine's, and a user has no need of them."""
        return ["constraints", "knobs", "title"]

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.title}: {self.knobs}>"

    @abstractmethod
    def check_knob(self, name: str, value: Any) -> None:
        """Raise if this job cannot take the knob, or the value."""

    @abstractmethod
    def fingerprint(self, config: Knobs, machine: Machine) -> str:
        """Text that changes whenever a stored result stops being true of this configuration."""

    @abstractmethod
    def measure(
        self, config: Knobs, worker: Worker, settings: Settings, stop: threading.Event | None, row: Row
    ) -> None:
        """Fill in `row` as its columns become known. Raise a `KernelError` for any status but `ok`."""

    @property
    def defaults(self) -> Knobs:
        return {name: knob.default for name, knob in self.knobs.items()}

    def with_defaults(self, knobs: Knobs, machine: Machine) -> Knobs:
        """A whole configuration, from knobs that have been checked."""
        return self.defaults | knobs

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

    def replaced_by(self, names: Iterable[str]) -> set[str]:
        """The declared knobs that set the same thing as one of these, and so give way."""
        return set()

    def refresh(self) -> None:  # noqa: B027
        """Drop whatever was worked out from something that has since changed. Each session starts with this."""

    def problem_knobs(self, config: Knobs, machine: Machine) -> list[str]:
        """The knobs that change what is computed, and not only how."""
        return [name for name, knob in self.knobs.items() if knob.problem]

    def arrays(self, config: Knobs, machine: Machine) -> list[Buffer]:
        """Those that a configuration which runs has on the device."""
        return []

    def variant(self, config: Knobs, machine: Machine) -> Variant | None:
        """What can be compiled ahead for this configuration, if anything."""
        return None

    def constraint_values(self, config: Knobs, machine: Machine) -> dict[str, Any]:
        """What a constraint can read."""
        return {**config, "device": machine.device}

    def unmet_constraint(self, config: Knobs, machine: Machine) -> str | None:
        if not self.constraints:
            return None
        return first_unmet(self.constraints, Config(self.constraint_values(config, machine)))

    def row(self, config: Knobs, worker: Worker, settings: Settings, stop: threading.Event | None = None) -> Row:
        """Measure one whole configuration. Call it on the worker's own thread."""
        machine = worker.machine()
        fields = {"workload": self.title, "toolkit": __version__, "checked": False, "status": "ok", **machine.columns()}
        fields["problem_knobs"] = " ".join(Job.problem_knobs(self, config, machine))
        try:
            if unmet := self.unmet_constraint(config, machine):
                raise Infeasible(unmet)
            self.measure(config, worker, settings, stop, fields)
        except KernelError as error:
            fields |= {"status": error.status, "reason": str(error)}
        return make_row(config, fields)
