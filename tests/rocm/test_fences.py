"""The stand-in has no caches, so a missing fence can be seen only in the assembly."""

import re

import pytest

import toolkit as tk
from tests.rocm.rocm7 import compile_variant
from toolkit.studies.compiled import shipped_variants


@pytest.mark.parametrize(("lock", "taking"), [("queue_lock", "global_load"), ("spin_lock", "global_atomic_cmpswap")])
def test_a_lock_drops_stale_lines_once_taken_and_writes_back_before_it_is_released(lock, taking):
    variant = shipped_variants(tk.spec("gfx942"), 64)[f"parallel overhead SHARING={lock}"]
    assembly = compile_variant(variant, "gfx942", assembly=True).read_text()
    # Accesses with a scope, which are the lock's own, and the operations on the cache.
    steps = " ".join(re.findall(r"(?m)^\s*(global_\w+?|buffer_\w+)(?:_dword)? .*\bsc[01]$", assembly))
    assert re.search(rf"{taking} (buffer_wbl2 )?buffer_inv", steps), steps
    assert steps.count("buffer_wbl2 global_store") == steps.count("global_store") > 0, steps
