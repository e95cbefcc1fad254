"""What can be asked of a worker, besides a measurement."""

from dataclasses import dataclass

from ...runtime.kernel import Resources
from ...runtime.variant import Variant
from ..messages import Request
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
