"""What a workload asks of its worker."""

from contextlib import suppress
from dataclasses import dataclass

from ...runtime.errors import Infeasible
from ...runtime.kernel import Resources
from ...runtime.variant import Variant
from ..machine import Settings
from ..messages import Request
from .measurement import Measured, Measurement
from .plan import Plan
from .runner import KernelRunner


@dataclass(frozen=True)
class ClockRate(Request[float]):
    """The ticks of the device's clock in a microsecond."""

    def answer(self, runner: KernelRunner) -> float:
        with runner.lock():
            return runner.timer.ticks_per_us


@dataclass(frozen=True)
class ResourcesOf(Request[Resources]):
    """What a variant's first kernel uses."""

    variant: Variant

    def answer(self, runner: KernelRunner) -> Resources:
        return runner.backend.compile(self.variant)[0].resources


@dataclass(frozen=True)
class Measure(Request[Measured]):
    """Check and time one configuration. On the way it reports `Compiled`."""

    plan: Plan
    settings: Settings

    def answer(self, runner: KernelRunner) -> Measured:
        for _ in range(2):  # the second time with nothing else held on the device
            with suppress(MemoryError), runner.backend.faults_as_errors():
                return Measurement(runner, self.plan, self.settings).take()
            runner.keep_only(set())
        raise Infeasible("the arrays do not fit in the device's memory: each is held twice, to be restored")
