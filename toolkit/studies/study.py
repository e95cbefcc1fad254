"""What a study declares, from which `doctor`, `record` and the compile tests all follow."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import pandas as pd

from ..jobs.kernel.workload import Workload

_NONE: Mapping[str, Any] = MappingProxyType({})


class Exhibit(NamedTuple):
    """One of a study's workloads. Each value of each of its macros is compiled for AMD by the tests."""

    name: str  # also that of its recorded sweep
    make: Callable[[], Workload]
    checked_with: Mapping[str, Any] = _NONE  # the knobs that `doctor` sweeps
    is_recorded: bool = True
    traced_with: Mapping[str, Any] | None = None  # the macros with which its tracing is compiled too


class Study(NamedTuple):
    """A study's entry in the registry."""

    exhibits: tuple[Exhibit, ...]
    sweeps: Mapping[str, Callable[[], pd.DataFrame]] = _NONE  # to record, besides the exhibits' own
