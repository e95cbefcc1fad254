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
from ..runtime.errors import Crashed, KernelError, TimedOut, Wrong
from ..schema import LAUNCH_KNOBS, Row
from ..worker.handle import Worker
from ..worker.machine import Machine, Settings
from ..worker.sampling import is_hopeless, summarise
from ..worker.snapshots import digest_of
from .constraints import Constraints
from .job import Job
from .knobs import check_name

_US_PER_UNIT = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}
# Inherited variables that change how a GPU program runs, so that a stored row does not outlast a change to one.
_RUNTIME_PREFIXES = ("OMP", "LIBOMP", "HIP", "HSA_", "ROC", "RCCL_", "NCCL_", "CUDA_", "GPU_", "AMD_", "LD_")


@lru_cache(maxsize=64)
def _file_digest(path: str, *version: int) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _text(value: Any) -> str:
    return str(int(value) if isinstance(value, bool) else value)


class Program(Job):
    """A command to measure, run with no shell. A knob of None leaves its variable unset.

    It is timed as a whole, unless `figure` is a regular expression whose one group captures a number in its
    output; the last match counts. With a `unit` (s, ms, us or ns) that number is the time. Otherwise `goal`
    says whether `min` or `max` is best. A run whose output lacks the pattern `expect` is `wrong`.
    """

    default_timeout_s = 60.0
    needs_backend = False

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
        first = self.command[0]
        found = shutil.which(os.path.join(self.cwd, first) if os.sep in first else first, path=self.env.get("PATH"))
        if not found:
            raise FileNotFoundError(f"{first} is not an executable file, in {self.cwd} or on PATH")
        self._executable, self.title = os.path.abspath(found), os.path.basename(first)
        self.figure, self.expect = (
            None if text is None else re.compile(text, re.MULTILINE) for text in (figure, expect)
        )
        if self.figure and self.figure.groups != 1:
            raise ValueError(f"figure={figure!r} must have one group, around the number: r'took (\\S+) ms'")
        if (unit is not None) + (goal is not None) != (figure is not None):
            raise ValueError("figure= needs either unit= (it is a time) or goal='min' or 'max', and they need it")
        self.unit = unit and one_of("unit", unit, _US_PER_UNIT)
        self.goal = goal and one_of("goal", goal, ("min", "max"))
        self.repeats = whole("repeats", repeats, 1)
        for name, knob in self.knobs.items():
            for value in knob.values:
                self.check_knob(name, value)

    def check_knob(self, name: str, value: Any) -> None:
        if name in LAUNCH_KNOBS:
            raise ValueError(f"{name} is a kernel's knob; a program's are variables, such as OMP_NUM_TEAMS")
        check_name(name)
        if not isinstance(value, int | float | str | None) or "\0" in str(value):
            raise TypeError(f"{name}={value!r} must be a number, text or None")

    def with_defaults(self, knobs: Mapping[str, Any], machine: Machine) -> dict[str, Any]:
        return {name: knob.default for name, knob in self.knobs.items()} | dict(knobs)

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

    def _read(self, run: Row, timeout_s: float) -> tuple[float, float]:
        """One run's time in µs, and its figure."""
        if "status" in run:
            raise Crashed(run["reason"])
        output, status = run["output"], run["exit_status"]
        if run["elapsed_s"] >= timeout_s:
            raise TimedOut(f"was still running after {timeout_s:g} s; its process group was ended")
        if status:
            ending = f"was ended by {signal.strsignal(-status)}" if status < 0 else f"exited with status {status}"
            raise Crashed(f"{ending}: {output[-300:].strip()}".removesuffix(": "))
        if self.expect and not self.expect.search(output):
            raise Wrong(f"the output does not match {self.expect.pattern!r}")
        if not self.figure:
            return run["elapsed_s"] * 1e6, nan
        try:
            figure = float(self.figure.findall(output)[-1])
        except (IndexError, ValueError):
            raise Wrong(f"{self.figure.pattern!r} finds no number in the output: {output[-200:]!r}") from None
        if not isfinite(figure) or (self.unit and figure <= 0):
            raise Wrong(f"the program reported {figure}, which cannot be a measurement")
        return figure * _US_PER_UNIT[self.unit] if self.unit else run["elapsed_s"] * 1e6, figure

    def _measure(
        self,
        config: Mapping[str, Any],
        machine: Machine,
        worker: Worker,
        settings: Settings,
        stop: threading.Event | None,
    ) -> Row:
        if settings.cache != "warm":
            raise ValueError("cache='cold' is for kernels: a program's caches cannot be flushed from outside")
        settings_text = [f"{name}={shlex.quote(_text(value))}" for name, value in config.items() if value is not None]
        fields: Row = {
            "launch": " ".join([*settings_text, shlex.join(self.command)]),
            "checked": bool(self.expect),
            "timer": "the program's own" if self.unit else "wall clock",
            "status": "ok",
        }
        runs = []
        try:
            for _ in range(self.repeats):
                run = worker.call(
                    "run", self.command, self._environment(config), self.cwd, settings.timeout_s, stop=stop
                )
                runs.append(self._read(run, settings.timeout_s))
                if not self.goal and is_hopeless(min(time_us for time_us, _ in runs), settings.best_us):
                    fields["reason"] = f"dropped early: {runs[0][0] / settings.best_us:.0f}x the best so far"
                    break
        except KernelError as error:
            return fields | {"status": error.status, "reason": str(error)}
        time, figure = (summarise(values) for values in zip(*runs, strict=True))
        fields |= {"time_us": time.median, "noise": time.noise, "samples": time.samples}
        return fields | ({"noise": figure.noise, "figure": figure.median, "goal": self.goal} if self.goal else {})
