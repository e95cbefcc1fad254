"""What the GPU and the emulator have in common."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache
from math import prod
from typing import Any

import numpy as np

from ..geometry.device import DeviceSpec
from .errors import Infeasible, KernelError
from .kernel import Dim3, Kernel, Launcher, Resources, read_parameters
from .variant import Variant, shipped
from .waves import dispatch

_MAX_PARAMETERS = 1024


class Backend(ABC):
    name: str  # rocm, cuda or emulator
    device: DeviceSpec
    driver: str
    xp: Any  # the array module
    max_shared_bytes: int  # per block
    memory_bytes: int
    cache_bytes = 0  # of the last level

    def __init__(self) -> None:
        self.try_compile = lru_cache(maxsize=512)(self._try_compile)

    @abstractmethod
    def _build(self, variant: Variant, trusted: bool) -> tuple[Launcher, list[tuple[Launcher, Resources]]]:
        """The signature kernel, then each of the variant's kernels. Raises `CompileError`."""

    @abstractmethod
    def to_host(self, array: Any) -> np.ndarray[Any, Any]: ...

    def allow_shared(self, kernel: Kernel, dynamic_bytes: int) -> None:  # noqa: B027
        """Do whatever a launch with this much dynamic LDS needs first."""

    def make_current(self) -> None:  # noqa: B027
        """Make this the calling thread's device."""

    def release_memory(self) -> None:  # noqa: B027
        """Give the memory of dropped arrays back to the driver."""

    def allocate(self, size_bytes: int) -> Any:
        """Bytes that start on a multiple of 256."""
        return self.xp.empty(size_bytes, np.uint8)

    def current_stream(self) -> Any:
        return None

    def twins(self) -> tuple[int, ...]:
        """The indices of this node's devices of the same kind."""
        return (0,)

    def faults_as_errors(self) -> AbstractContextManager[None]:
        """A context in which the driver's errors become `Crashed` or `Infeasible`."""
        return nullcontext()

    def compile(self, variant: Variant, trusted: bool = False) -> tuple[Kernel, ...]:
        """The variant's kernels. The emulator leaves its access checks out of `trusted` ones."""
        compiled = self.try_compile(variant, True) if trusted else self.try_compile(variant)
        if isinstance(compiled, KernelError):
            raise type(compiled)(*compiled.args)
        return compiled

    def _try_compile(self, variant: Variant, trusted: bool = False) -> tuple[Kernel, ...] | KernelError:
        """A failure is returned, so that it is cached too."""
        try:
            describe, built = self._build(variant, trusted)
        except KernelError as error:
            return error.with_traceback(None)
        signatures = self.xp.empty(len(built) * (1 + 4 * _MAX_PARAMETERS), np.int32)
        describe((1,), (1,), (signatures,))
        words = map(int, self.to_host(signatures))
        return tuple(
            Kernel(name, read_parameters(words), resources, launch)
            for name, (launch, resources) in zip(variant.names, built, strict=True)
        )

    def shipped_kernels(
        self,
        file: str,
        *names: str,
        wave_size: int | None = None,
        macros: Mapping[str, Any] | None = None,
        trusted: bool = False,
    ) -> tuple[Kernel, ...]:
        """Kernels from a source file in the package."""
        defined = tuple((name, str(value)) for name, value in (macros or {}).items())
        return self.compile(Variant(shipped(file), names, dispatch(self.device, wave_size), defined), trusted)

    def require_launchable(self, kernel: Kernel, grid: Dim3, block: Dim3, dynamic_bytes: int) -> None:
        """Raise `Infeasible`, with the reason, where the runtime would refuse the launch."""
        used = kernel.resources
        if prod(block) > used.max_block_size:
            cause = f" ({used.registers} registers, or its launch bounds)" if used.max_block_size < 1024 else ""
            raise Infeasible(
                f"{kernel.name} takes at most {used.max_block_size} threads a block{cause}, not {prod(block)}"
            )
        if used.shared_bytes + dynamic_bytes > self.max_shared_bytes:
            raise Infeasible(
                f"{kernel.name} needs {used.shared_bytes + dynamic_bytes} bytes of LDS (shared memory), "
                f"and a block may have {self.max_shared_bytes}"
            )
        most_x = min(2**31 - 1, (self.device.max_grid_threads or 2**63) // block[0])
        for axis, blocks, most in zip("xyz", grid, (most_x, 65535, 65535), strict=False):
            if blocks > most:
                raise Infeasible(f"the grid has {blocks} blocks along {axis}, and the limit is {most}")
        if self.device.vendor == "nvidia" and block[2:] > (64,):
            raise Infeasible(f"the block has {block[2]} threads along z, and the limit is 64")
        self.allow_shared(kernel, dynamic_bytes)
