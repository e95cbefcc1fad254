"""Where and how a worker measures."""

from dataclasses import dataclass
from math import inf
from typing import TYPE_CHECKING, Any, NamedTuple

from ..geometry.device import DeviceSpec
from ..geometry.validate import amount, one_of
from ..runtime.errors import KernelError
from .sampling import PRECISION_US

if TYPE_CHECKING:
    from ..runtime.compilers.compiler import Compiler
    from .measuring.observers import Observer

MOST_TIMEOUT_S = 10**6


class Machine(NamedTuple):
    """Where a worker runs things. One that runs programs has no `device`."""

    name: str
    backend: str
    driver: str
    device: DeviceSpec | None = None
    twins: tuple[int, ...] = (0,)  # the indices of this node's GPUs of the same kind
    max_shared_bytes: int = 0  # the most LDS that a block may have
    compiler: "Compiler | None" = None
    variables: tuple[tuple[str, str], ...] = ()  # of the environment, that can change how a kernel runs

    @property
    def gpu(self) -> DeviceSpec:
        """The device, for a job that is known to have one."""
        assert self.device
        return self.device

    def columns(self) -> dict[str, object]:
        columns: dict[str, object] = {"device": self.name, "backend": self.backend, "driver": self.driver}
        if self.device:
            columns |= {"arch": self.device.arch, "compute_units": self.device.compute_units}
        return columns


@dataclass(frozen=True)
class Settings:
    """How to measure, as opposed to what."""

    timeout_s: float
    cache: str = "warm"
    precision_us: float = PRECISION_US
    best_us: float = inf  # the best time so far, beside which a far slower configuration is not repeated
    is_brief: bool = False  # whether a few samples that agree will do, since the leaders are to be timed again
    compile_failure: KernelError | None = None  # met when the configuration was compiled ahead
    observers: "tuple[Observer, ...]" = ()
    precedent: tuple[str, dict[str, Any]] | None = None  # the `reference` and knobs of an earlier row of the problem
    energy: bool = False

    def __post_init__(self) -> None:
        one_of("cache", self.cache, ("warm", "cold"))
        if not isinstance(self.energy, bool):
            raise TypeError(f"energy={self.energy!r} must be True or False")
        amount("precision_us", self.precision_us, may_be_zero=False)
        amount("timeout", self.timeout_s, MOST_TIMEOUT_S, may_be_zero=False)
