"""The one reader of all of AMD's profilers."""

import pandas as pd

from .files import FilePath
from .traces import read_as


def read_rocprof(path: FilePath) -> pd.DataFrame:
    """A row for each launch in a trace by one of AMD's profilers, in the file's order. `diagnose` takes the table.

    `blocks` counts blocks, where the file's grid counts threads, and times are in µs. Registers are as the profiler
    gives them, which is not as the compiler does: `diagnose` allows for that. What a file does not record is missing.

    Args:
        path: A CSV of rocprof v1, v2 or v3, or of rocprof-compute; rocprofv3's JSON; or a rocpd database, which is
            opened read-only. It may be gzipped.

    Example:
        >>> launches = tk.read_rocprof(tk.data_path("examples", "kernel_trace.csv"))
        >>> launches.loc[0, ["blocks", "block_size", "time_us"]].astype(int).tolist()
        [608, 512, 410]
    """
    return read_as(path, "read_rocprof", "a rocprof trace, with kernel names and grid and workgroup sizes")
