"""The headers that are not a project's own, and what becomes of each."""

import re
from collections.abc import Iterable

# A vendor's libraries of device code, with the names that show a kernel to be using one. The compiler is given
# such a header only if the kernel uses it, since most take seconds to compile.
_NVIDIA_LIBRARIES = {
    r"cub/(?!device/|util_(allocator|device))": r"cub",
    r"thrust/(complex|pair|tuple|functional|swap)\.h$": r"thrust",
    r"cuda/[\w/]+$": r"cuda",
    r"mma\.h$": r"nvcuda|wmma",
    r"cooperative_groups/memcpy_async\.h$": r"memcpy_async",
    r"cuda_pipeline(_primitives)?\.h$": r"__pipeline_\w+",
    r"cuda_fp[468]\.h$": r"__nv_(cvt_\w*)?fp[468]\w*",
    r"curand_kernel\.h$": r"curand\w*",
    r"cupy/": r"\w+",
}
_AMD_LIBRARIES = {
    r"cupy/": r"\w+",
    r"rocprim/": r"rocprim",
    r"hipcub/": r"hipcub",
    r"rocwmma/": r"rocwmma",
    r"hip/hip_fp[468]\.h$": r"__hip_(cvt_\w*)?fp[468]\w*",
    r"(hiprand/)?hiprand_kernel\.h$": r"hiprand\w*",
    r"(rocrand/)?rocrand_kernel\.h$": r"rocrand\w*",
}
_CUB_CLASSES = r"_(reduce|scan|load|store|exchange|histogram|shuffle|discontinuity|sort|difference|rank)\.cuh"
# The vendors' runtimes. Their compilers have the device's part built in, and the toolkit's headers fill the gaps.
_RUNTIME = re.compile(
    r"hip/(hip\w+|\w+_functions|\w+_types|channel_descriptor|amd_detail/\w+)\.h"
    r"|cooperative_groups(/.*|\.h)|(crt|cub|thrust)/.*|nv/target|sm_\d+_\w+\.h"
    r"|cuda(_runtime(_api)?|_device_runtime_api|_profiler_api|_fp16|_bf16)?\.h"
    r"|(device_(launch_parameters|functions|atomic_functions|types)|vector_(types|functions))\.h"
    r"|(cuComplex|math_(constants|functions)|builtin_types|driver_types|host_defines|library_types)\.h"
)
# The system's headers and the vendors' host libraries, none of which can change a kernel.
_HOST = re.compile(
    r"\w+|(sys|bits|linux|arpa|netinet|experimental|nvtx3|GL|hip\w+|roc\w+|rccl)/.*"
    r"|(std\w+|assert|ctype|errno|fenv|float|inttypes|limits|locale|math|complex|signal|string|strings|time|wchar"
    r"|unistd|fcntl|pthread|malloc|memory|getopt|dirent|dlfcn|libgen|sched|alloca|omp|mpi|\w*intrin|arm_\w+"
    r"|cu(blas|dnn|fft|rand|solver|sparse|pti)\w*|cuda\w*(GL|gl|Typedefs|Profiler)\w*|nccl|nvml|nvrtc|nvToolsExt\w*"
    r"|(hip|roc)(blas|fft|rand|solver|sparse)\w*)\.h"
)


def library_names(header: str, vendor: str) -> str | None:
    """A pattern for the names that a library declares, if `header` belongs to one of this vendor's."""
    libraries = {"nvidia": _NVIDIA_LIBRARIES, "amd": _AMD_LIBRARIES}.get(vendor, {})
    return next((names for pattern, names in libraries.items() if re.match(pattern, header)), None)


def parts_of(header: str, names: Iterable[str]) -> list[str]:
    """What to include for a library's header. NVRTC refuses CUB's, which has the host's algorithms too."""
    if header != "cub/cub.cuh":
        return [header]
    classes = filter(
        None, (re.match(r"(Block|Warp)([A-Z][a-z]+)(Sort|Difference|Rank)?$", name) for name in sorted(names))
    )
    parts = [f"cub/{each[1]}/{'_'.join(filter(None, each.groups()))}.cuh".lower() for each in classes]
    return ["cub/thread/thread_operators.cuh", *(each for each in parts if re.search(_CUB_CLASSES, each))]


def is_vendors(header: str) -> bool:
    """Whether the header comes with CUDA or ROCm, and so is never read as part of a project."""
    return bool(_RUNTIME.fullmatch(header) or library_names(header, "nvidia") or library_names(header, "amd"))


def is_for_host(header: str) -> bool:
    """Whether the header is the system's, or a host library's."""
    return not is_vendors(header) and bool(_HOST.fullmatch(header))
