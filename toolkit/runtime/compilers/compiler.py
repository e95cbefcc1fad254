"""From a variant to a file of code, in any process, with what was built kept across runs."""

import hashlib
import json
import os
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from ...geometry.device import DeviceSpec
from ...paths import cache_path, code_digest, write_whole
from ..source.preprocess import Target
from ..source.unit import Unit, unit_for
from ..variant import Variant
from .toolchain import Binary, Toolchain, stamp_of


class BuiltVariable(NamedTuple):
    """A `__constant__` or `__device__` variable that is to be set."""

    name: str  # as the user gave it
    linker_name: str
    initialised: bool
    is_constant: bool


class Built(NamedTuple):
    """All that loading and running a variant needs, so that its source is not read again."""

    path: str
    linker_names: list[str]  # of the variant's kernels
    variables: list[BuiltVariable]
    unset_constants: list[str]
    note: str  # how this may differ from the user's own build


@dataclass(frozen=True)
class Compiler(ABC):
    """What builds variants for one device. It needs no GPU, and can be sent to another process."""

    device: DeviceSpec
    version: tuple[int, int]  # of CUDA or HIP
    own_code: str = field(default_factory=partial(code_digest, "geometry", "runtime"), kw_only=True)
    # Marks what cannot be known to be fresh, so that only this compiler uses it again.
    token: str = field(default_factory=lambda: os.urandom(8).hex(), kw_only=True, repr=False)

    @abstractmethod
    def _compile(self, unit: Unit, trusted: bool) -> Binary:
        """Raises `CompileError` or `Infeasible`."""

    def unit(self, variant: Variant) -> Unit:
        device = self.device
        return unit_for(variant, Target(device.vendor, device.arch, variant.wave, self.version, variant.cu_mode))

    def _record_path(self, variant: Variant, trusted: bool) -> str:
        key = hashlib.sha256(repr((self, variant, variant.source.options.folders, trusted)).encode()).hexdigest()
        return cache_path(f"variant-{key[:32]}.json")

    def kept(self, variant: Variant, trusted: bool = False) -> Built | None:
        """What was built before, if nothing that went into it has changed."""
        with suppress(FileNotFoundError), open(self._record_path(variant, trusted), "rb") as file:
            fields, stamps, token = json.load(file)
            if token in (None, self.token) and all(stamp_of(path) == stamp for path, stamp in stamps.items()):
                built = Built(*fields)
                return built._replace(variables=[BuiltVariable(*each) for each in built.variables])
        return None

    def build(self, variant: Variant, trusted: bool = False) -> Built:
        """Raises `CompileError` or `Infeasible`. The emulator leaves its access checks out of a `trusted` variant."""
        if built := self.kept(variant, trusted):
            return built
        unit = self.unit(variant)
        binary = self._compile(unit, trusted)
        variables = [
            BuiltVariable(name, each.linker_name, each.initialised, each.is_constant)
            for name, each in unit.variables.items()
        ]
        built = Built(binary.path, binary.linker_names, variables, list(unit.unset_constants), unit.note)
        stamps = {path: stamp_of(path) for path in (binary.path, *binary.inputs)}
        record = built, stamps, None if binary.is_lasting else self.token
        write_whole(self._record_path(variant, trusted), json.dumps(record).encode())
        return built


@dataclass(frozen=True)
class GpuCompiler(Compiler):
    """hipRTC or NVRTC. CuPy's own call of them flushes denormals, and on HIP caches no C++ kernel."""

    toolchain: Toolchain
    target: str  # with AMD's features, such as xnack, since they change the code

    def _compile(self, unit: Unit, trusted: bool) -> Binary:
        return self.toolchain.compile(unit, self.target)
