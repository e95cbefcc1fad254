"""The data of a workload or a function, and how its results are judged."""

from dataclasses import dataclass, field
from typing import Any

from ..geometry.device import DeviceSpec
from ..geometry.validate import extent
from ..results.rows import Knobs
from ..runtime.kernel import Dim3
from ..worker.data.config import Derived
from ..worker.data.snapshots import Snapshot
from .arguments import Arguments
from .knobs import Knob
from .work import Work


def as_size(value: Any) -> Dim3 | None:
    return None if value is None else extent("size", value, 0)


@dataclass(kw_only=True)
class Inputs:
    """They are resolved for each configuration in the caller's process."""

    arguments: Arguments
    size: Derived
    is_checked: bool  # whether there is an `expect` or a `check`
    functions: Snapshot | None = None  # the check and the metrics
    work: Work = field(default_factory=Work)
    knobs: dict[str, Knob] = field(default_factory=dict)

    def size_of(self, config: Knobs, device: DeviceSpec) -> Dim3 | None:
        return self.size({**config, "device": device})

    def checks(self) -> object:
        """Changes with how results are judged."""
        return self.functions and self.functions.digest, self.arguments.tolerance, self.arguments.outputs
