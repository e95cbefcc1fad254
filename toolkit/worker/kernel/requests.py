"""What a workload asks of its worker."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

from ...runtime.errors import Infeasible, KernelError
from ...runtime.kernel import Resources
from ...runtime.variant import Variant
from ..machine import Settings
from ..messages import Request
from .measurement import Measured, Measurement
from .plan import Plan
from .runner import KernelRunner


@dataclass(frozen=True)
class Precompile(Request[None]):
    """Compile these side by side. A failure waits for the row that needs the variant."""

    variants: list[Variant]

    def answer(self, runner: KernelRunner) -> None:
        def compile_one(variant: Variant) -> None:
            runner.backend.make_current()
            with suppress(KernelError):
                runner.backend.module(variant)

        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            list(pool.map(compile_one, self.variants))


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
