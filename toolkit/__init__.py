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
    "paths": ["data_path"],
    "runtime.choice": ["device"],
    "experiment.best": ["advice", "best", "leaders"],
    "experiment.cross_compile": ["compile_for"],
    "experiment.knobs": ["Knob"],
    "experiment.plan": ["Scratch"],
    "experiment.program": ["Program"],
    "experiment.search": ["search"],
    "experiment.store": ["load"],
    "experiment.suggest": ["suggest"],
    "experiment.sweep": ["measure", "run", "sweep", "tune"],
    "experiment.workload": ["Launch", "Workload"],
    "kernels.catalogue": ["kernel_resources"],
    "kernels.hash_map": ["HashMap", "HashMultimap", "HashSet", "TableFullError"],
    "kernels.hash_study": ["hash_lookups", "hash_retrieval", "random_reads"],
    "kernels.openmp": [
        "OPENMP_SHAPES",
        "openmp_choices",
        "openmp_loop",
        "openmp_losses",
        "openmp_reduction",
        "openmp_sweep",
    ],
    "kernels.overhead": ["overhead", "overhead_program"],
    "kernels.reduce_copy": ["rccl_losses", "rccl_reduce_copy", "reduce_copy"],
    "kernels.reduction": ["reduce_sum", "reduction"],
    "kernels.scheduler": ["scheduler", "task_scheduler", "vcore_advice", "vcore_limits"],
    "kernels.studies": ["recorded", "study"],
    "kernels.tracing": ["trace", "trace_buffer"],
    "readers.diagnose": ["diagnose"],
    "readers.kernel_tuner": ["read_kernel_tuner"],
    "readers.openmp_log": ["read_openmp_log"],
    "readers.rocminfo": ["read_rocminfo"],
    "readers.rocprof": ["read_rocprof"],
    "ui.charts": ["curve", "heat_map"],
    "ui.controls": ["live"],
    "ui.explorer": ["explore"],
    "ui.live_chart": ["show"],
    "ui.study_charts": [
        "diagnosis_chart",
        "occupancy_chart",
        "openmp_grid_chart",
        "openmp_heat_map",
        "timeline",
    ],
    "ui.style": ["origin"],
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
