"""One configuration of a workload with every function resolved: all that a worker needs to run it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from ...runtime.kernel import Dim3
from ...runtime.variant import Variant
from ..measuring.setup import Setup


class Step(NamedTuple):
    """One launch."""

    kernel: str
    arguments: tuple[str, ...]
    grid: Dim3
    block: Dim3
    shared_bytes: int


@dataclass(frozen=True, kw_only=True)
class Plan(Setup):
    """What to compile, launch and check."""

    variant: Variant
    steps: tuple[Step, ...]
    covering: "Plan | None" = None  # stands in for a reference where there is none
    nan_inputs: tuple[str, ...] = ()
    # An earlier row's `reference` and covering launch, so that answers which agree share a label in any process.
    precedent: "tuple[str, Plan] | None" = None

    def _work(self) -> object:
        return self.variant, self.steps, self.covering and self.covering.steps

    def data_key(self) -> tuple[Any, ...]:
        return *super().data_key(), [step.arguments for step in self.steps]
