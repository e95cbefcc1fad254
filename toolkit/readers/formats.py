"""Telling what a file is from how it starts, and what to say of one that cannot be used."""

import re
from pathlib import Path

from .launches import NSYS
from .profilers.columns import dialect_of
from .profilers.csv_trace import find_header
from .profilers.rocpd import table_names

ROCPROF_CSV, ROCPROF_JSON, ROCPD = "a rocprof CSV", "rocprofv3's JSON", "a rocpd database"
NSYS_CSV, PYTORCH_JSON, OPENMP_LOG = "Nsight Systems' GPU trace", "a PyTorch trace", "an OpenMP offload log"
TUNER_CACHE, T4_RESULTS, ROCMINFO = "a Kernel Tuner cache", "a file of T4 results", "rocminfo's output"
UNKNOWN = "of no kind that is known"

READERS = {
    **dict.fromkeys([ROCPROF_CSV, ROCPROF_JSON, ROCPD], "read_rocprof"),
    **dict.fromkeys([TUNER_CACHE, T4_RESULTS], "read_kernel_tuner"),
    **{NSYS_CSV: "read_nsys", PYTORCH_JSON: "read_pytorch_trace"},
    **{OPENMP_LOG: "read_openmp_log", ROCMINFO: "read_rocminfo"},
}

ROCPROF_COMMAND = "`rocprofv3 --kernel-trace --output-format rocpd -- PROGRAM` (json before ROCm 7)"
NSYS_COMMAND = "`nsys profile -o run PROGRAM` and `nsys stats --report cuda_gpu_trace --format csv -o run run.nsys-rep`"
_RECORD_AMD, _RECORD_NVIDIA = f"Record a kernel trace with {ROCPROF_COMMAND}", f"Record a GPU trace with {NSYS_COMMAND}"
_EXPORT = "Export its GPU trace with `nsys stats --report cuda_gpu_trace --format csv -o run FILE`"
_BESIDE = "Use the pmc_perf.csv that `rocprof-compute profile -n NAME -- PROGRAM` writes beside it"
_COLUMNS = "Use the file as the profiler wrote it, with the kernel's name and every side of the grid and the block"
RECORD_EITHER = f"{_RECORD_AMD}, or on NVIDIA with {NSYS_COMMAND}"

_JSON_KEYS = {
    ROCPROF_JSON: r"rocprofiler-sdk-tool",
    PYTORCH_JSON: r"traceEvents|deviceProperties",
    TUNER_CACHE: r"tune_params_keys|cache",
    T4_RESULTS: r"configuration|invalidity",
}
_TEXT_MARKS = {OPENMP_LOG: r"DEVID:.*SGN:|info: Launching kernel", ROCMINFO: r"(?m)^\W*Agent\s+\d+\s*$"}

# Files that the same tools write: a pattern near the start, what the file is, and how to get one with launches.
_NEIGHBOURS = (
    (r"\ANVIDIA Tegra Profiler Report", "an Nsight Systems report", _EXPORT),
    (r"GrdX +GrdY", "Nsight Systems' GPU trace in columns", _EXPORT),
    (r"Total Time ?\(\w+\)|CorrID", "one of Nsight Systems' summaries or API traces", _EXPORT),
    (r"==PROF==|Metric Name\W+Metric Unit|\ANVR\0", "Nsight Compute's output", _RECORD_NVIDIA),
    (r"==\d+== (NVPROF|Profiling)|Grid X\W+Grid Y", "nvprof's output", _RECORD_NVIDIA),
    (r"Calls\W+TotalDurationNs", "rocprof's summary of times", _RECORD_AMD),
    (r"Domain\W+Function\W+Process_Id", "rocprofv3's trace of API calls", _RECORD_AMD),
    (r"Kind\W+(Direction|Operation)", "rocprofv3's trace of memory operations", _RECORD_AMD),
    (r"Node_Id\W+Logical_Node_Id", "rocprofv3's list of agents", _RECORD_AMD),
    (r"Sample_Timestamp|Vaddr\W+Instruction", "rocprofv3's samples of instructions", _RECORD_AMD),
    (r'"BeginNs"\s*:', "rocprof v1's timeline", _RECORD_AMD),
    (r"workload_name\W+command|Dispatch_ID\W+Kernel_Name\W+GPU_ID\W*\n", "rocprof-compute's notes on a run", _BESIDE),
    (r"Kernel_Name\W+Count\W+Sum|HBMBw", "one of rocprof-compute's summaries", _BESIDE),
    (r"(?i)\b(grid_size|workgroup_size|grdx?\b|wgr\b|blkx\b)", "a table that lacks one of a trace's columns", _COLUMNS),
    (r"\APK\x03\x04", "a zip archive or a workbook", "Unpack it, or save it as CSV"),
    (r"(?s)\A\n.{0,4000}\0", "binary, as a Perfetto trace is", RECORD_EITHER),
)
_NEIGHBOUR_DATABASES = (
    ("StringIds", "Nsight Systems' SQLite export", _EXPORT),
    ("rocpd_op", "a database of rocmProfileData's", _RECORD_AMD),
    ("KERN", "rocprof v1's database", "Use the results.csv beside it, from `rocprof --timestamp on PROGRAM`"),
)


def _refusal(what: str, remedy: str) -> ValueError:
    return ValueError(f"it is {what}, from which no launch's geometry can be read. {remedy}")


def _check_database(file: Path) -> None:
    names = table_names(file)
    if names & {"kernels", "rocpd_kernel_dispatch"}:
        return
    for table, what, remedy in _NEIGHBOUR_DATABASES:
        if table in names:
            raise _refusal(what, remedy)
    raise _refusal("a database that is not rocpd", RECORD_EITHER)


def format_of(file: Path, head: str) -> str:
    """One of the kinds above. A neighbour of theirs raises `ValueError`."""
    if head.startswith("SQLite format 3\0"):
        _check_database(file)
        return ROCPD
    patterns = _TEXT_MARKS
    if head.lstrip().startswith("{"):
        patterns = {kind: rf'"({keys})"\s*:' for kind, keys in _JSON_KEYS.items()} | patterns
    elif header := find_header(head):
        return NSYS_CSV if dialect_of(header.headings).profiler == NSYS else ROCPROF_CSV
    kind = next((kind for kind, pattern in patterns.items() if re.search(pattern, head)), UNKNOWN)
    could_be_a_neighbour = kind == UNKNOWN or (kind == PYTORCH_JSON and '"BeginNs"' in head)
    for pattern, what, remedy in _NEIGHBOURS if could_be_a_neighbour else ():
        if re.search(pattern, head):
            raise _refusal(what, remedy)
    return kind


def require(kind: str, reader: str, wanted: str) -> None:
    """Raise unless `reader` takes this kind of file."""
    if kind == UNKNOWN:
        raise ValueError(f"it is not {wanted}, or is cut off before its header ends")
    if READERS[kind] != reader:
        raise ValueError(f"it is not {wanted}, but {kind}: use tk.{READERS[kind]}")
