"""A real executable, whose knobs are environment variables."""

import os
import re
import shlex
import shutil
import signal
import threading
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from math import isfinite, nan
from typing import Any

from ..geometry.validate import by_name, one_of, whole
from ..results.rows import ID_LETTERS, LAUNCH_KNOBS, Knobs, Row, variable_text
from ..runtime.errors import Crashed, TimedOut, Wrong
from ..worker.data.snapshots import digest_of
from ..worker.handle import Worker
from ..worker.machine import Machine, Settings
from ..worker.program_runner import Finished, ProgramRunner, RunProgram
from ..worker.sampling import is_hopeless, summarise
from .commands import FileState, contents_digest, files_named, lasting_variables
from .constraints import Constraints
from .job import Job
from .knobs import SWEEP_OPTIONS, check_name

_US_PER_UNIT = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}
# What a caller who passes one of these, or nearly, to a sweep is more likely to mean than a variable.
_OPTIONS = (*SWEEP_OPTIONS, "repeats", "env", "cwd")


def _as_variables(values: Mapping[str, Any]) -> dict[str, str | None]:
    return {name: None if value is None else variable_text(value) for name, value in values.items()}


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
        env: Variables to set for every run, besides those of this process. None unsets one.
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
        self.env = _as_variables(by_name("env", env))
        self._has_own_folder = cwd != "."
        self._written: set[str] = set()  # by the latest row that wrote any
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
        if name not in self.knobs and (options := get_close_matches(name, _OPTIONS, 1, 0.75)):
            raise ValueError(
                f"{name} would be exported as a variable. Did you mean {options[0]}, of the sweep or of tk.Program? "
                "If it is a variable, declare it in knobs="
            )
        if not isinstance(value, int | float | str | None) or "\0" in str(value):
            raise TypeError(f"{name}={value!r} must be a number, text or None")

    def _variables(self, config: Knobs) -> dict[str, str | None]:
        """Those that are set for a run, or with None, unset."""
        return self.env | _as_variables(config)

    def _environment(self, config: Knobs) -> dict[str, str]:
        return {name: value for name, value in (os.environ | self._variables(config)).items() if value is not None}

    def _files(self, config: Knobs) -> dict[str, FileState]:
        """Those that the command, or a variable that is set for it, names."""
        values = filter(None, self._variables(config).values())
        return files_named([self._executable, *self.command[1:], *values], self.cwd, self._environment(config))

    def _digests(self, files: Mapping[str, FileState]) -> list[str]:
        """A library goes by its time of change, as some are of a gigabyte."""
        return [
            repr(state) if ".so" in os.path.basename(path) else contents_digest(path, state)
            for path, state in sorted(files.items())
            if path not in self._written
        ]

    @property
    def _reading(self) -> tuple[Any, ...]:
        return [pattern and pattern.pattern for pattern in (self.figure, self.expect)], self.unit, self.goal

    def fingerprint(self, config: Knobs, machine: Machine) -> str:
        variables = lasting_variables(self._environment(config)), sorted(self.env.items())
        files = self._digests(self._files(config))
        return digest_of(self.command, self.cwd, files, variables, self._reading, self.repeats)

    def _version_id(self, files: Mapping[str, FileState]) -> str:
        code = self._digests({path: state for path, state in files.items() if state.is_code})
        return digest_of(code, self._reading)[:ID_LETTERS]

    def _problem_id(self, files: Mapping[str, FileState]) -> str:
        data = self._digests({path: state for path, state in files.items() if not state.is_code})
        return digest_of(self.command[1:], sorted(self.env.items()), data)[:ID_LETTERS]

    def _as_typed(self, config: Knobs) -> str:
        """The command for a shell."""
        variables = self._variables(config)
        unset = [f"-u {shlex.quote(name)}" for name, value in variables.items() if value is None]
        settings = [f"{name}={shlex.quote(value)}" for name, value in variables.items() if value is not None]
        words = [*(["env", *unset] if unset else []), *settings, shlex.join(self.command)]
        return " ".join([f"cd {shlex.quote(self.cwd)} &&", *words] if self._has_own_folder else words)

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
        row |= {"launch": self._as_typed(config), "timer": "the program's own" if self.unit else "wall clock"}
        row["checked"] = bool(self.expect)
        before = self._files(config)
        try:
            self._time(config, worker, settings, stop, row)
        finally:
            # A file that the program writes is no input, and would keep every row from being reused.
            after = self._files(config)
            written = {path for path, state in after.items() if before.get(path) != state and not state.is_code}
            self._written = written or self._written
            # Without the files that knobs choose, or each of their values would be a problem of its own.
            files = self._files({})
            row["version_id"] = self._version_id(files)
        row["problem_id"] = self._problem_id(files)  # not for a failed run, which may have left its outputs unwritten

    def _time(self, config: Knobs, worker: Worker, settings: Settings, stop: threading.Event | None, row: Row) -> None:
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
        row["compared"] = "the output matches expect" if self.expect else ""
        if self.goal:
            figure = summarise(figures)
            row |= {"noise": figure.noise, "figure": figure.median, "goal": self.goal}
