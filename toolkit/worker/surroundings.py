"""What a worker takes over from its caller, so that the user's functions run there as they would at home."""

import os
import sys
from pathlib import Path
from typing import NamedTuple

# A worker reads these once, so a change needs a new one.
_DEVICE_PREFIXES = (
    "TOOLKIT_",
    "CUDA_",
    "HIP_",
    "ROCR_",
    "ROCM_",
    "HSA_",
    "GPU_",
    "AMD_",
    "CUPY_",
    "TRITON_",
    "PYTORCH_",
)
# These say where things are, and not how a kernel runs.
_PLACE_WORDS = ("DEVICES", "ORDINAL", "CACHE", "_BACKEND", "_HIPRTC")


def settings_among(variables: dict[str, str]) -> tuple[tuple[str, str], ...]:
    """Those of a device's variables that can change a result."""
    return tuple(sorted(pair for pair in variables.items() if not any(word in pair[0] for word in _PLACE_WORDS)))


class Surroundings(NamedTuple):
    """A process's folder, import path and variables."""

    folder: str
    paths: tuple[str, ...]
    variables: dict[bytes, bytes]

    @classmethod
    def here(cls) -> "Surroundings":
        return cls(os.getcwd(), tuple(sys.path), dict(os.environb.items()))

    def device_variables(self) -> dict[str, str]:
        variables = {os.fsdecode(name): os.fsdecode(value) for name, value in self.variables.items()}
        return {name: value for name, value in variables.items() if name.startswith(_DEVICE_PREFIXES)}

    def import_paths(self) -> list[str]:
        return [*(os.path.join(self.folder, path) for path in self.paths), str(Path(__file__).parents[2])]

    def adopt(self) -> None:
        os.chdir(self.folder)
        sys.path[:] = map(os.path.abspath, self.import_paths())
        current = dict(os.environb)
        for name in current.keys() - self.variables.keys():
            del os.environb[name]
        os.environb.update(self.variables.items() - current.items())
