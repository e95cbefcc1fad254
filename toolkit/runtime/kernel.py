"""What compiling gives: kernels, with their parameters and what they use of the hardware, and variables."""

from collections.abc import Callable
from typing import Any, NamedTuple

from .ctype import CType

Dim3 = tuple[int, ...]
# grid, block, arguments, and by keyword shared_mem: as CuPy's kernels are called.
Launcher = Callable[..., None]


class Resources(NamedTuple):
    """What a kernel takes of a CU."""

    registers: int | None  # per lane, AGPRs included; None on the emulator
    shared_bytes: int  # static, per block
    scratch_bytes: int | None  # per lane
    max_block_size: int


class Kernel(NamedTuple):
    """A kernel that is loaded and ready to launch."""

    name: str
    parameters: tuple[CType, ...]
    resources: Resources
    launch: Launcher

    def __call__(self, blocks: int, block_size: int, *arguments: Any) -> None:
        """Launch in one dimension on the library's own arrays, converting the scalars."""
        pairs = zip(self.parameters, arguments, strict=True)
        values = tuple(each.number(self.name, value) if each.is_number else value for each, value in pairs)
        self.launch((blocks,), (block_size,), values)


class Symbol(NamedTuple):
    """A `__constant__` or `__device__` variable."""

    address: int
    type: CType
    initialised: bool  # by the source
    is_constant: bool


class Module(NamedTuple):
    """All that was loaded for one variant."""

    kernels: tuple[Kernel, ...]
    symbols: dict[str, Symbol]
    unset_constants: list[str]
    note: str  # how this may differ from the user's own build
