"""What a worker takes over from its caller, so that the user's functions run there as they would at home."""

import os
import sys
from pathlib import Path
from typing import NamedTuple

# A worker reads these once, so a change needs a new one.
_DEVICE_PREFIXES = ("TOOLKIT_", "CUDA_", "HIP_", "ROCR_", "ROCM_", "HSA_", "GPU_", "AMD_", "CUPY_")
# These say where things are, and not how a kernel runs.
_PLACE_WORDS = ("DEVICES", "ORDINAL", "CACHE", "_BACKEND", "_HIPRTC")


def device_variables() -> dict[str, str]:
    return {name: os.environ[name] for name in os.environ if name.startswith(_DEVICE_PREFIXES)}


def settings_among(variables: dict[str, str]) -> tuple[tuple[str, str], ...]:
    """Those that can change a result."""
    return tuple(sorted(pair for pair in variables.items() if not any(word in pair[0] for word in _PLACE_WORDS)))


def import_paths() -> list[str]:
    return [*map(os.path.abspath, sys.path), str(Path(__file__).parents[2])]


class Surroundings(NamedTuple):
    """A process's folder, import path and variables."""

    folder: str
    paths: list[str]
    variables: dict[bytes, bytes]

    @classmethod
    def here(cls) -> "Surroundings":
        return cls(os.getcwd(), import_paths(), dict(os.environb))

    def adopt(self) -> None:
        os.chdir(self.folder)
        sys.path[:] = self.paths
        current = dict(os.environb)
        for name in current.keys() - self.variables.keys():
            del os.environb[name]
        os.environb.update(self.variables.items() - current.items())
