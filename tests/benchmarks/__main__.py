"""`python -m tests.benchmarks [name ...]`: every feature beside its peer and its target.

A group is a module of this folder that has a `main`. Each runs in a process of its own, since a profiler or a peer
leaves the GPU's context changed.
"""

import subprocess
import sys
from importlib import import_module
from pathlib import Path

from toolkit.runtime.choice import wants_gpu

GROUPS = [path.stem for path in sorted(Path(__file__).parent.glob("[a-z]*.py")) if "\ndef main(" in path.read_text()]
# The rest need a GPU.
ANYWHERE = (
    "calls",
    "panels",
    "geometry",
    "sources",
    "sliders",
    "browser",
    "search",
    "spaces",
    "scale",
    "traces",
    "rules",
    "reruns",
)

names = sys.argv[1:] or [name for name in GROUPS if name in ANYWHERE or wants_gpu()]
if unknown := set(names) - set(GROUPS):
    sys.exit(f"there is no benchmark called {unknown.pop()}: choose from {', '.join(GROUPS)}")
if len(names) == 1:
    print(f"## {names[0]}", flush=True)
    import_module(f"tests.benchmarks.{names[0]}").main()
else:
    sys.exit(max(subprocess.call([sys.executable, "-m", "tests.benchmarks", name]) for name in names))
