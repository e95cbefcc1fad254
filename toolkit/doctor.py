"""`python -m toolkit doctor`: which back end is in use, and whether every shipped kernel is right on it."""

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
from .experiment.sweep import sweep
from .experiment.trace import trace
from .geometry.device import WAVE_SIZES
from .runtime.choice import device
from .studies.hashing.study import distinct_keys
from .studies.reduction.study import reduction
from .studies.registry import EXHIBITS
from .studies.scheduler.study import scheduler
from .studies.sizes import size_for
from .studies.study import Exhibit


def _exhibit(exhibit: Exhibit, wave_size: int) -> str:
    table = sweep(exhibit.make(), wave_size=wave_size, **exhibit.checked_with)
    failed = table[table["status"] != "ok"]
    if len(failed):
        raise RuntimeError(f"{failed['status'].iloc[0]}: {failed['reason'].iloc[0]}")
    return f"{len(table)} variants, {table['wave_mode'][0]} waves, {table['timer'][0]}"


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


def _checks() -> Iterator[tuple[str, Callable[[], str]]]:
    """Each check's name, and what runs it and says how it went."""
    for wave_size in WAVE_SIZES:
        for exhibit in EXHIBITS:
            yield f"{exhibit.name}, wave {wave_size}", partial(_exhibit, exhibit, wave_size)
    yield "tracing", lambda: repr(trace(scheduler(n=999)))
    # Last, because these run in this process, where a fault would spoil whatever came after.
    for wave_size in WAVE_SIZES:
        yield f"array helpers, wave {wave_size}", partial(_array_helpers, wave_size)


def doctor() -> int:
    """Print a report, and return the number of checks that failed."""
    print(f"toolkit {__version__}, Python {platform.python_version()}, {platform.platform()}")
    try:
        machine = Session(reduction(1)).machine
    except (RuntimeError, ValueError, OSError) as error:
        print(f"FAILED  back end: {error}")
        return 1
    print(f"back end: {machine.backend} ({machine.driver})\n{machine.device}")
    if machine.backend == "emulator":
        print("Kernels run on the CPU emulator: no GPU is visible, or TOOLKIT_BACKEND=cpu is set.")
    failures = 0
    for name, check in _checks():
        try:
            print(f"ok      {name}: {check()}", flush=True)
        except Exception as error:  # the report goes on, whatever broke
            failures += 1
            print(f"FAILED  {name}: {error}", flush=True)
    print(f"{failures} checks failed" if failures else "Every check passed.")
    return failures
