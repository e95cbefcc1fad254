"""A real executable, whose knobs are environment variables."""

import hashlib
import os
import re
import shlex
import shutil
import signal
import threading
from collections.abc import Mapping, Sequence
from functools import lru_cache
from math import isfinite, nan
from typing import Any

from ..geometry.validate import one_of, whole
from ..results.rows import LAUNCH_KNOBS, Row
from ..runtime.errors import Crashed, TimedOut, Wrong
from ..worker.data.snapshots import digest_of
from ..worker.handle import Worker
from ..worker.machine import Machine, Settings
from ..worker.program_runner import Finished, ProgramRunner, RunProgram
from ..worker.sampling import is_hopeless, summarise
from .constraints import Constraints
from .job import Job
from .knobs import Knobs, check_name

_US_PER_UNIT = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}
# Inherited variables that change how a GPU program runs, so that a stored row does not outlast a change to one.
_RUNTIME_PREFIXES = ("OMP", "LIBOMP", "HIP", "HSA_", "ROC", "RCCL_", "NCCL_", "CUDA_", "GPU_", "AMD_", "LD_")


@lru_cache(maxsize=64)
def _file_digest(path: str, *version: int) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _text(value: Any) -> str:
    return str(int(value) if isinstance(value, bool) else value)


def _pattern(text: str | None) -> re.Pattern[str] | None:
    return None if text is None else re.compile(text, re.MULTILINE)


class Program(Job):
    """An executable to measure, whose knobs are environment variables. A knob of None leaves its variable unset.

    Args:
        command: The program and its arguments, as a list. No shell is used.
        figure: A regular expression whose one group captures a number in the output; the last match counts. By
            default the program is timed as a whole.
        unit: If the figure is a time: `"s"`, `"ms"`, `"us"` or `"ns"`.
        goal: If it is not: whether `"min"` or `"max"` is best.
        expect: A regular expression that the output must match, or else the row is `wrong`.
        repeats: The runs for each configuration; 3 by default.
        env: Variables to set for every run, besides those of this process.
        cwd: The folder to run in; by default the current one.
        knobs: A list of values, or a `Knob`, for each variable that sliders and bare sweeps offer.
        constraints: What a configuration must meet, as text or functions.

    Example:
        >>> job = tk.Program(["sh", "-c", "echo took $((100 / THREADS)) ms"], figure=r"took (\\S+) ms", unit="ms")
        >>> tk.best(tk.sweep(job, THREADS=[1, 4])).THREADS
        4
    """

    runner = ProgramRunner
    default_timeout_s = 60.0

    def __init__(
        self,
        command: Sequence[str | os.PathLike[str]],
        *,
        figure: str | None = None,
        unit: str | None = None,
        goal: str | None = None,
        expect: str | None = None,
        repeats: int = 3,
        env: Mapping[str, Any] | None = None,
        cwd: str | os.PathLike[str] = ".",
        knobs: Mapping[str, Any] | None = None,
        constraints: Constraints = (),
    ) -> None:
        super().__init__(knobs, constraints)
        if isinstance(command, str | os.PathLike) or not command:
            raise TypeError(f"command={command!r} must be a list such as ['./app', 'input']: no shell is used")
        self.command, self.cwd = [str(part) for part in command], os.path.abspath(cwd)
        self.env = {name: _text(value) for name, value in (env or {}).items()}
        self._executable, self.title = self._find_executable(), os.path.basename(self.command[0])
        self.figure, self.expect = _pattern(figure), _pattern(expect)
        if self.figure and self.figure.groups != 1:
            raise ValueError(f"figure={figure!r} must have one group, around the number: r'took (\\S+) ms'")
        meanings = [each for each in (unit, goal) if each is not None]
        if len(meanings) != (0 if figure is None else 1):
            raise ValueError("figure= needs either unit= (it is a time) or goal='min' or 'max', and they need it")
        self.unit = unit and one_of("unit", unit, _US_PER_UNIT)
        self.goal = goal and one_of("goal", goal, ("min", "max"))
        self.repeats = whole("repeats", repeats, 1)
        for name, knob in self.knobs.items():
            for value in knob.values:
                self.check_knob(name, value)

    def _find_executable(self) -> str:
        name = self.command[0]
        found = shutil.which(os.path.join(self.cwd, name) if os.sep in name else name, path=self.env.get("PATH"))
        if not found:
            raise FileNotFoundError(f"{name} is not an executable file, in {self.cwd} or on PATH")
        return os.path.abspath(found)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), "command", "cwd", "env"]

    def check_knob(self, name: str, value: Any) -> None:
        if name in LAUNCH_KNOBS:
            raise ValueError(f"{name} is a kernel's knob; a program's are variables, such as OMP_NUM_TEAMS")
        check_name(name)
        if not isinstance(value, int | float | str | None) or "\0" in str(value):
            raise TypeError(f"{name}={value!r} must be a number, text or None")

    def _environment(self, config: Mapping[str, Any]) -> dict[str, str]:
        return {name: _text(value) for name, value in {**os.environ, **self.env, **config}.items() if value is not None}

    def fingerprint(self, config: Mapping[str, Any], machine: Machine) -> str:
        """Covers the executable, and each argument that names a file."""
        named = (os.path.join(self.cwd, part.rpartition("=")[2]) for part in self.command[1:])
        files = {path: os.stat(path) for path in (self._executable, *named) if os.path.isfile(path)}
        digests = [_file_digest(path, stat.st_ctime_ns, stat.st_size) for path, stat in files.items()]
        env = [(k, v) for k, v in self._environment(config).items() if k in self.env or k.startswith(_RUNTIME_PREFIXES)]
        reading = ([pattern and pattern.pattern for pattern in (self.figure, self.expect)], self.unit, self.goal)
        return digest_of(self.command, self.cwd, digests, sorted(env), reading, self.repeats)

    def _require_success(self, run: Finished, timeout_s: float) -> None:
        if run.elapsed_s >= timeout_s:
            raise TimedOut(f"was still running after {timeout_s:g} s; its process group was ended")
        if run.exit_status:
            status = run.exit_status
            ending = f"was ended by {signal.strsignal(-status)}" if status < 0 else f"exited with status {status}"
            raise Crashed(f"{ending}: {run.output[-300:].strip()}".removesuffix(": "))
        if self.expect and not self.expect.search(run.output):
            raise Wrong(f"the output does not match {self.expect.pattern!r}")

    def _figure_in(self, output: str) -> float:
        if not self.figure:
            return nan
        try:
            figure = float(self.figure.findall(output)[-1])
        except (IndexError, ValueError):
            raise Wrong(f"{self.figure.pattern!r} finds no number in the output: {output[-200:]!r}") from None
        if not isfinite(figure) or (self.unit and figure <= 0):
            raise Wrong(f"the program reported {figure}, which cannot be a measurement")
        return figure

    def measure(
        self, config: Knobs, worker: Worker, settings: Settings, stop: threading.Event | None, row: Row
    ) -> None:
        if settings.cache != "warm":
            raise ValueError("cache='cold' is for kernels: a program's caches cannot be flushed from outside")
        variables = [f"{name}={shlex.quote(_text(value))}" for name, value in config.items() if value is not None]
        row["launch"] = " ".join([*variables, shlex.join(self.command)])
        row |= {"checked": bool(self.expect), "timer": "the program's own" if self.unit else "wall clock"}
        request = RunProgram(self.command, self._environment(config), self.cwd, settings.timeout_s)
        times_us, figures = [], []
        for _ in range(self.repeats):
            run = worker.call(request, stop=stop)
            self._require_success(run, settings.timeout_s)
            figures.append(self._figure_in(run.output))
            times_us.append(figures[-1] * _US_PER_UNIT[self.unit] if self.unit else run.elapsed_s * 1e6)
            if not self.goal and is_hopeless(min(times_us), settings.best_us):
                row["reason"] = f"dropped early: {min(times_us) / settings.best_us:.0f}x the best so far"
                break
        time = summarise(times_us)
        row |= {"time_us": time.median, "noise": time.noise, "samples": time.samples}
        if self.goal:
            figure = summarise(figures)
            row |= {"noise": figure.noise, "figure": figure.median, "goal": self.goal}
