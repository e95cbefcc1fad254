"""`python -m toolkit doctor`: whether this set-up gives true times, and every shipped kernel is right on it."""

import os
import platform
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from . import __version__
from .arrays.hash_map import HashMap
from .arrays.hash_multimap import HashMultimap
from .arrays.reduce_copy import reduce_copy
from .arrays.reduce_sum import reduce_sum
from .experiment.session import Session
from .experiment.sweep import measure, sweep
from .experiment.trace import trace
from .geometry.device import WAVE_SIZES
from .geometry.targets import has_occupancy_rules
from .runtime.choice import device, select_backend
from .runtime.installation import ROCM_MAJOR, remedy_for_cupys_compiler, wrong_rocm
from .studies.hashing.study import distinct_keys
from .studies.reduction.study import reduction
from .studies.registry import EXHIBITS
from .studies.scheduler.study import scheduler
from .studies.sizes import size_for
from .studies.study import Exhibit
from .worker.machine import Machine

LEAST_CUPY = "14.2.0"
# Each makes a launch wait for the one before it, so that the gate cannot hold a queue.
_GATE_SPOILERS = ("HIP_LAUNCH_BLOCKING", "AMD_SERIALIZE_KERNEL", "CUDA_LAUNCH_BLOCKING")


def _timer() -> str:
    row = measure(reduction(1))
    if row["status"] != "ok":
        raise RuntimeError(f"{row['status']}: {row['reason']}")
    if row["timer"] == "plain events":
        spoilers = [name for name in _GATE_SPOILERS if os.environ.get(name, "0") != "0"]
        remedy = "Run outside any profiler or debugger, on a GPU that nothing else is using."
        if spoilers:
            remedy = f"Unset {' and '.join(spoilers)}."
        raise RuntimeError(
            f"the gate does not work, so each time would include some microseconds of Python's. {remedy}"
        )
    return row["timer"]


def _compute_units(machine: Machine) -> str:
    if mask := os.environ.get("HSA_CU_MASK"):
        raise RuntimeError(
            f"HSA_CU_MASK={mask} switches off CUs that HIP still counts, so blocks/CU would be wrong. Unset it."
        )
    return f"{machine.gpu.compute_units}, all in use"


def _versions() -> str:
    cupy = select_backend().xp
    if np.lib.NumpyVersion(cupy.__version__) < LEAST_CUPY:
        raise RuntimeError(f"this is CuPy {cupy.__version__}: upgrade it to {LEAST_CUPY} or later with pip.")
    if not cupy.cuda.runtime.is_hip:
        return f"CuPy {cupy.__version__}"
    major, minor = divmod(cupy.cuda.runtime.runtimeGetVersion() // 10**5, 100)
    if major != ROCM_MAJOR:
        raise RuntimeError(wrong_rocm(f"{major}.{minor}"))
    return f"CuPy {cupy.__version__}, ROCm {major}.{minor}"


def _cupys_own_kernels() -> str:
    """The toolkit's kernels need neither hipcc nor rocThrust. A user's CuPy arrays do, to be filled or converted."""
    cupy = select_backend().xp
    try:
        filled = cupy.full(3, 7, np.uint32).tolist()
    except (OSError, RuntimeError, cupy.cuda.compiler.CompileException) as error:
        raise RuntimeError(remedy_for_cupys_compiler(str(error))) from None
    if filled != [7, 7, 7]:
        raise RuntimeError(f"cupy.full(3, 7) gave {filled}")
    return "hipcc and rocThrust's headers are there"


def _exhibit(exhibit: Exhibit, wave_size: int) -> str:
    table = sweep(exhibit.make(), wave_size=wave_size, **exhibit.checked_with)
    failed = table[table["status"] != "ok"]
    if len(failed):
        raise RuntimeError(f"{failed['status'].iloc[0]}: {failed['reason'].iloc[0]}")
    return f"{len(table)} variants, {table['wave_mode'][0]} waves"


def _array_helpers(wave_size: int) -> str:
    # On an ordinary GPU, enough keys to take the bulk insert.
    keys = distinct_keys(0, size_for(device(), None, full=5_000_003, small=5003))
    table = HashMap(keys.size, "uint32", "uint32", wave_size=wave_size)
    table.insert(keys, ~keys)
    table.erase(keys[:99])
    multimap = HashMultimap(999, "uint32", "uint32", wave_size=wave_size)
    multimap.insert(keys[:999] % 7, keys[:999])
    values_left = np.where(np.arange(keys.size) < 99, 0, ~keys)
    right = {
        "reduce_sum": reduce_sum(keys, wave_size=wave_size) == keys.sum(),
        "reduce_copy": np.array_equal(reduce_copy([keys, keys[::-1]], wave_size=wave_size), keys + keys[::-1]),
        "HashMap": np.array_equal(table.find(keys)[0], values_left),
        "HashMultimap": sorted(multimap.retrieve_all()[1]) == sorted(keys[:999]),
    }
    wrong = [name for name, holds in right.items() if not holds]
    if wrong:
        raise RuntimeError(f"wrong: {', '.join(wrong)}")
    return ", ".join(right)


def _checks(machine: Machine) -> Iterator[tuple[str, Callable[[], str]]]:
    """Each check's name, and what runs it and says how it went."""
    if machine.backend == "rocm":
        yield "compute units", partial(_compute_units, machine)
    yield "timer", _timer
    for wave_size in WAVE_SIZES:
        for exhibit in EXHIBITS:
            yield f"{exhibit.name}, wave {wave_size}", partial(_exhibit, exhibit, wave_size)
    yield "tracing", lambda: repr(trace(scheduler(n=999)))
    # Last, because these run in this process, where a fault would spoil whatever came after.
    for wave_size in WAVE_SIZES:
        yield f"array helpers, wave {wave_size}", partial(_array_helpers, wave_size)
    if machine.backend != "emulator":
        yield "versions", _versions
    if machine.backend == "rocm":
        yield "CuPy's own kernels", _cupys_own_kernels


def _notes(machine: Machine) -> Iterator[str]:
    """What to bear in mind, though it spoils no time."""
    if machine.backend == "emulator":
        yield "Kernels run on the CPU emulator: no GPU is visible, or TOOLKIT_BACKEND=cpu is set."
        yield "An AMD GPU shows as /dev/kfd, which a container must be given; under WSL, once ROCm is installed."
    elif not has_occupancy_rules(machine.gpu.arch):
        yield f"There are no occupancy rules for {machine.gpu.arch}, so its rows have times but no occupancy."
    if machine.backend == "rocm" and os.environ.get("HSA_OVERRIDE_GFX_VERSION"):
        yield f"HSA_OVERRIDE_GFX_VERSION is set, so occupancy is modelled for {machine.gpu.arch}, whatever the chip is."


def doctor() -> int:
    """Print a report, and return the number of checks that failed."""
    print(f"toolkit {__version__}, Python {platform.python_version()}, {platform.platform()}")
    try:
        machine = Session(reduction(1)).machine
    except (RuntimeError, ValueError, OSError) as error:
        print(f"FAILED  back end: {error}")
        return 1
    print(f"back end: {machine.backend} ({machine.driver})\n{machine.device}")
    for note in _notes(machine):
        print(note)
    failures = 0
    for name, check in _checks(machine):
        try:
            print(f"ok      {name}: {check()}", flush=True)
        except Exception as error:  # the report goes on, whatever broke
            failures += 1
            print(f"FAILED  {name}: {error}", flush=True)
    print(f"{failures} checks failed" if failures else "Every check passed.")
    return failures
