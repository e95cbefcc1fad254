"""One configuration of a workload with every function resolved: all that a worker needs to run it."""

from typing import Any, NamedTuple

from ...runtime.kernel import Dim3
from ...runtime.service import Part
from ...runtime.variant import Variant
from ..data.snapshots import Snapshot, digest_of
from ..data.values import leaves


class Step(NamedTuple):
    """One launch."""

    kernel: str
    arguments: tuple[str, ...]
    grid: Dim3
    block: Dim3
    shared_bytes: int


class Expected(NamedTuple):
    """What an array should hold, and how to compare the two."""

    snapshot: Snapshot
    parts: tuple[Part, ...]


class Plan(NamedTuple):
    """What to compile, launch and check."""

    variant: Variant
    steps: tuple[Step, ...]
    arguments: dict[str, Any]  # and symbols, as in values.py
    outputs: tuple[str, ...]
    expected: dict[str, Expected]
    functions: Snapshot | None  # `check` and the metrics
    config: dict[str, Any]
    tolerance: tuple[float | None, float | None]  # as given, for comparing with `covering`
    hint: str = ""  # what else to consider if the result is wrong
    covering: "Plan | None" = None  # stands in for a reference where there is none
    nan_inputs: tuple[str, ...] = ()
    # An earlier row's `reference` and covering launch, so that answers which agree share a label in any process.
    precedent: "tuple[str, Plan] | None" = None
    may_relaunch: bool = True  # on what the kernel itself wrote, to warm the caches

    def data_key(self) -> tuple[Any, ...]:
        """Equal for plans that need the same arrays and arguments on the device."""
        arguments = [
            (path, leaf.token if isinstance(leaf, Snapshot) else repr(leaf)) for path, leaf in leaves(self.arguments)
        ]
        expected = [(path, want.snapshot.token, want.parts) for path, want in self.expected.items()]
        return arguments, expected, self.outputs, [step.arguments for step in self.steps]

    def fingerprint(self) -> str:
        """Changes with the source, the launch, the data and the checks."""
        arguments = [
            (path, leaf.digest if isinstance(leaf, Snapshot) else leaf) for path, leaf in leaves(self.arguments)
        ]
        expected = [(name, want.snapshot.digest, want.parts) for name, want in self.expected.items()]
        checks = self.outputs, expected, self.functions and self.functions.digest, self.tolerance
        launches = self.steps, self.covering and self.covering.steps
        return digest_of(self.variant, launches, self.config["size"], arguments, checks)
