"""`python -m tests.benchmarks [name ...]`: every feature beside its peer and its target.

Each group runs in a process of its own, since a profiler or a peer leaves the GPU's context changed.
"""

import subprocess
import sys
from importlib import import_module

from toolkit.runtime.choice import wants_gpu

NEEDS_GPU = ("timing", "warm", "neighbours", "sweeps", "arrays", "hashing", "studies", "suggestions")
ANYWHERE = ("geometry", "sources", "sliders", "browser", "search", "scale", "traces")

names = sys.argv[1:] or [*NEEDS_GPU * wants_gpu(), *ANYWHERE]
if len(names) == 1:
    print(f"## {names[0]}", flush=True)
    import_module(f"tests.benchmarks.{names[0]}").main()
else:
    sys.exit(max(subprocess.call([sys.executable, "-m", "tests.benchmarks", name]) for name in names))
