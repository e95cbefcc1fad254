"""How should this kernel be launched on this GPU, and why?

Names load on first use, so that the geometry helpers need neither CuPy, pandas nor Jupyter.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0.dev0"

_MODULES = {
    "geometry.catalogue": ["devices", "spec"],
    "geometry.device": ["DeviceSpec"],
    "geometry.hipthreads": ["hipthreads_vcores"],
    "geometry.occupancy": ["occupancy", "suggest_block_size"],
    "geometry.openmp": ["OPENMP_MODES", "OPENMP_RULES", "openmp_grid"],
    "geometry.rccl": ["RCCL_RULES", "rccl_tuning"],
    "geometry.tabulate": ["tabulate"],
    "runtime.choice": ["device"],
    "experiment.best": ["advice", "best", "leaders"],
    "experiment.knobs": ["Knob"],
    "experiment.plan": ["Scratch"],
    "experiment.program": ["Program"],
    "experiment.search": ["search"],
    "experiment.store": ["load"],
    "experiment.sweep": ["measure", "sweep", "tune"],
    "experiment.workload": ["Launch", "Workload"],
    "kernels.reduction": ["reduce_sum", "reduction"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'toolkit' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f".{_HOMES[name]}", __name__), name)
    return value


def __dir__() -> list[str]:
    return __all__
