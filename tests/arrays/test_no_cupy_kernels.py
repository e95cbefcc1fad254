import subprocess
import sys

import pytest

# In a process of its own, as CuPy keeps each kernel that an earlier test made.
SCRIPT = """
import numpy as np, toolkit as tk
tk.device()
import cupy
cupy.cuda.compiler._compile_module_with_cache = None
keys = np.arange(2000)
table, multimap = tk.HashMap(2000), tk.HashMultimap(2000)
table.insert(keys, 2 * keys)
table.erase(keys[:1500])
multimap.insert(keys % 7, keys)
job = tk.hash_lookups()
job.planner.plan(job.defaults | {"block_size": None}, tk.device())
print(table.find(keys)[0].sum(), multimap.count([3])[0], end=" ")
print(tk.reduce_sum(np.ones(9, "f2")), tk.reduce_copy([keys, keys])[3])
try:
    cupy.full(3, 7)
except TypeError:
    print("CuPy's compiler was off")
"""


@pytest.mark.gpu
def test_numpy_arrays_need_none_of_cupys_kernels_and_so_neither_hipcc_nor_rocthrust():
    printed = subprocess.check_output([sys.executable, "-c", SCRIPT], text=True)
    assert printed == f"{2 * sum(range(1500, 2000))} 286 9.0 6\nCuPy's compiler was off\n"
