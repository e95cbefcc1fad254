"""The readers of profilers' traces, which all give the same table of launches."""

from pathlib import Path

import pandas as pd

from ..paths import FilePath
from . import formats
from .files import head_of, plain_file
from .kernel_tuner import best_as_launch
from .openmp_log import launches_in_log
from .profilers.csv_trace import find_header, read_csv_trace
from .profilers.pytorch import read_pytorch_json
from .profilers.rocpd import read_rocpd
from .profilers.rocprof_json import read_rocprof_json


def _launches(file: Path, head: str, kind: str) -> pd.DataFrame:
    if kind in (formats.ROCPROF_CSV, formats.NSYS_CSV):
        header = find_header(head)
        assert header
        return read_csv_trace(file, header)
    if kind in (formats.TUNER_CACHE, formats.T4_RESULTS):
        return best_as_launch(file, kind)
    readers = {
        formats.ROCPD: read_rocpd,
        formats.ROCPROF_JSON: read_rocprof_json,
        formats.PYTORCH_JSON: read_pytorch_json,
    }
    # A log's first launch may follow any amount of the program's own output.
    return readers.get(kind, launches_in_log)(file)


def _read_as(path: FilePath, reader: str, wanted: str) -> pd.DataFrame:
    """The launches in a file of a kind that `reader` takes. `wanted` describes those kinds."""
    with plain_file(path) as file:
        head = head_of(file)
        kind = formats.format_of(file, head)
        formats.require(kind, reader, wanted)
        return _launches(file, head, kind)


def read_any(path: FilePath) -> tuple[pd.DataFrame, str]:
    """The launches in any file that has some, and what kind of file it is."""
    with plain_file(path) as file:
        head = head_of(file)
        kind = formats.format_of(file, head)
        launches = _launches(file, head, kind)
        if len(launches):
            return launches, formats.OPENMP_LOG if kind in (formats.UNKNOWN, formats.ROCMINFO) else kind
        if kind == formats.ROCMINFO:
            raise ValueError(f"it is {kind}, which has no launches: tk.read_rocminfo gives its GPUs, for device=")
        what = "not a trace of any kind that is known" if kind == formats.UNKNOWN else f"{kind} with no launch in it"
        raise ValueError(f"it is {what}. {formats.RECORD_EITHER}")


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
    return _read_as(path, "read_rocprof", "a rocprof trace, with kernel names and grid and workgroup sizes")


def read_nsys(path: FilePath) -> pd.DataFrame:
    """A row for each kernel launch in Nsight Systems' GPU trace, shaped like `read_rocprof`'s. Copies are left out.

    `shared_bytes` is static and dynamic together, each of which the file rounds to 1000 bytes by default.

    Args:
        path: The output of `nsys stats --report cuda_gpu_trace --format csv`. It may be gzipped.

    Example:
        >>> launches = tk.read_nsys(tk.data_path("examples", "cuda_gpu_trace.csv"))
        >>> launches.loc[0, ["blocks", "block_size", "time_us"]].astype(int).tolist()
        [1056, 256, 84]
    """
    return _read_as(path, "read_nsys", "Nsight Systems' cuda_gpu_trace as CSV")


def read_pytorch_trace(path: FilePath) -> pd.DataFrame:
    """A row for each kernel launch in a trace by PyTorch's profiler, shaped like `read_rocprof`'s.

    On ROCm it has no registers, only dynamic LDS, and no `blocks` or `block_size` for a launch from a graph.

    Args:
        path: The JSON that `export_chrome_trace` or `tensorboard_trace_handler` wrote. It may be gzipped.

    Example:
        >>> launches = tk.read_pytorch_trace(tk.data_path("examples", "pytorch_trace.json"))
        >>> launches.loc[0, ["blocks", "block_size", "time_us"]].astype(int).tolist()
        [288, 256, 52]
    """
    return _read_as(path, "read_pytorch_trace", "a trace by PyTorch's profiler")
