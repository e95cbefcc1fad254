"""One configuration of a workload with every function resolved: all that a worker needs to run it."""

from typing import Any, NamedTuple

import numpy as np

from ..runtime.kernel import Dim3
from ..runtime.service import Tolerance
from ..runtime.variant import Variant
from .snapshots import Snapshot, digest_of


class Scratch(NamedTuple):
    """A work array that is zeroed before each run, and never uploaded or compared with a covering launch."""

    shape: Any
    dtype: Any = np.float32


class Step(NamedTuple):
    kernel: str
    arguments: tuple[str, ...]
    grid: Dim3
    block: Dim3
    shared_bytes: int


class Expected(NamedTuple):
    snapshot: Snapshot
    tolerance: Tolerance


class Plan(NamedTuple):
    variant: Variant
    steps: tuple[Step, ...]
    arguments: dict[str, Any]  # a Snapshot, a Scratch or a scalar
    outputs: tuple[str, ...]
    expected: dict[str, Expected]
    functions: Snapshot | None  # `check` and the metrics
    config: dict[str, Any]
    tolerance: tuple[float | None, float | None]  # as given, for comparing with `covering`
    covering: "Plan | None" = None  # stands in for a reference where there is none
    nan_inputs: tuple[str, ...] = ()

    def fingerprint(self) -> str:
        """Changes with the source, the launch, the data and the checks."""
        arguments = [value.digest if isinstance(value, Snapshot) else value for value in self.arguments.values()]
        expected = [(name, want.snapshot.digest, want.tolerance) for name, want in self.expected.items()]
        checks = self.outputs, expected, self.functions and self.functions.digest, self.tolerance
        return digest_of(self.variant, self.steps, arguments, checks, self.covering and self.covering.steps)
