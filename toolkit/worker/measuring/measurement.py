"""The steps that check and time one configuration. docs/timing.md gives the method."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from inspect import isfunction
from typing import Any, Generic, NamedTuple, TypeVar

from ...runtime.errors import Infeasible, Wrong
from ...runtime.timing.timers import Action, GpuTimer
from ..data.config import Config
from ..machine import Settings
from ..messages import Request
from ..sampling import Summary, are_enough, briefly, collect, is_hopeless, summarise
from .checks import Function, require_passes
from .disturbance import Sampler, undisturbed
from .observers import Metrics, Observer
from .runner import DeviceRunner
from .setup import Setup
from .trial import TIMED_POISON, Trial
from .warming import Preparation, Warmer, restoring

OwnTrial = TypeVar("OwnTrial", bound=Trial)


class Relaunching(NamedTuple):
    """Reported before the kernel is given its own results. A failure from then on may be of that alone."""


class Measured(NamedTuple):
    """A configuration that gave the right answer."""

    time_us: Summary
    notes: list[str]  # what to bear in mind
    columns: dict[str, Any]  # from the observers


def _passed(check: Function) -> str:
    """With the first line of the function's docstring, which says what that means."""
    meaning = (check.__doc__ or "").strip().partition("\n")[0].rstrip(".") if isfunction(check) else ""
    return f"passed its check: {meaning[0].lower()}{meaning[1:]}" if meaning else "passed its check"


class Measurement(ABC, Generic[OwnTrial]):
    """One setup on its way to a time. Any step may raise a `KernelError`, which becomes the row's status."""

    def __init__(self, runner: DeviceRunner, setup: Setup, settings: Settings) -> None:
        self._runner, self._setup, self._settings = runner, setup, settings
        self._check: Function | None = None
        self._observers: list[Observer] = list(settings.observers)
        self._hint = setup.hint  # what else to consider if a result is wrong
        self._compared = [f"right answer in {', '.join(setup.expected)}"] if setup.expected else []
        self._notes: list[str] = []
        self._columns: dict[str, Any] = {}
        self._is_gated = True

    @abstractmethod
    def _load(self) -> None:
        """Get ready what is to run, before the device is taken."""

    @abstractmethod
    def _first_run(self) -> tuple[OwnTrial, float]:
        """A trial that has run once and been verified, and about how long a run takes."""

    def _after(self, trial: OwnTrial) -> None:
        """Called with a trial that passed."""

    def take(self) -> Measured:
        self._load()
        self._load_functions()
        with self._runner.lock():
            trial, first_us = self._first_run()
            preparation = self._choose_preparation(trial, first_us)
            times_us = self._sample(trial, preparation, first_us)
            self._verify_again(trial, preparation)
            self._runner.require_full_clocks()
            summary = summarise(times_us)
            trial.facts["time_us"] = summary.median
            for observer in self._observers:
                self._columns |= observer.while_held(trial)
        for observer in self._observers:
            self._runner.channel.enter("waiting")
            self._columns |= observer.afterwards(trial)
        self._after(trial)
        return Measured(summary, self._notes, self._columns | {"compared": "; ".join(self._compared)})

    def _load_functions(self) -> None:
        functions = dict(self._runner.uploads.functions(self._setup.functions)) if self._setup.functions else {}
        self._check = functions.pop("check", None)
        if self._check:
            self._compared.append(_passed(self._check))
        if functions:
            self._observers.insert(0, Metrics(functions))

    def _time(self, trial: OwnTrial, count: int, prepare: Action, gated: bool = True) -> list[float]:
        self._runner.channel.enter("running")
        return self._runner.timer.sample(prepare, trial.run, count, gated and self._is_gated)

    def _run_fresh(self, trial: OwnTrial, poison: int) -> float:
        """With no gate, as the launch may have to load the kernel."""
        return self._time(trial, 1, partial(trial.restore, poison), gated=False)[0]

    def _verify(self, trial: OwnTrial) -> None:
        try:
            if difference := trial.difference(trial.wanted):
                raise Wrong(difference + self._hint)
            if self._check:
                self._runner.channel.enter("waiting")
                require_passes(self._check, Config(trial))
        except Wrong:
            trial.explain_wrong()
            raise

    def _verify_again(self, trial: OwnTrial, preparation: Preparation) -> None:
        """Or a kernel with a state of its own could time nothing after its first launch, and still look right."""
        if not preparation.restores_all:
            self._run_fresh(trial, TIMED_POISON)
        self._verify(trial)

    def _choose_preparation(self, trial: OwnTrial, first_us: float) -> Preparation:
        timer = self._runner.timer
        if not isinstance(timer, GpuTimer):
            return restoring(trial)
        if self._settings.cache == "cold":
            return restoring(trial, timer.flush_caches)
        announce = partial(self._runner.channel.enter, "running", Relaunching())
        warmer = Warmer(
            trial, first_us, timer, partial(self._time, trial), announce if self._setup.may_relaunch else None
        )
        return warmer.preparation(self._settings.is_brief)

    def _sample(self, trial: OwnTrial, preparation: Preparation, first_us: float) -> list[float]:
        take = partial(self._time, trial, prepare=preparation)
        settings, timer = self._settings, self._runner.timer
        times_us = list(preparation.taken_us)
        # Only a second launch can confirm what the first suggests.
        if is_hopeless(first_us, settings.best_us):
            times_us = times_us or take(1)
        is_dropped = bool(times_us) and is_hopeless(times_us[0], settings.best_us)
        if settings.is_brief and not is_dropped:
            times_us = briefly(take, first_us, times_us)
        agree = settings.is_brief and are_enough(times_us, first_us)
        if not (is_dropped or agree):
            times_us = collect(take, first_us, settings.precision_us, times_us)
        if isinstance(timer, GpuTimer):
            times_us = self._drop_disturbed(trial, preparation, times_us, timer, agree and self._is_gated)
        if is_dropped and len(times_us) == 1:
            self._notes.append(f"dropped after one sample: {times_us[0] / settings.best_us:.0f}x the best so far")
        return times_us

    def _drop_disturbed(
        self, trial: OwnTrial, prepare: Action, times_us: list[float], timer: GpuTimer, agree: bool
    ) -> list[float]:
        def take_after(pause_us: float) -> float:
            return self._time(trial, 1, Preparation([partial(timer.idle, pause_us), prepare], False))[0]

        take = partial(self._time, trial, prepare=prepare)
        kept = undisturbed(times_us, Sampler(take, take_after, timer.watch, timer.waits_us), agree)
        if kept.note:
            self._notes.append(kept.note)
        return kept.times_us


@dataclass(frozen=True)
class Measure(Request[Measured]):
    """Check and time one configuration."""

    kind: Callable[[Any, Any, Settings], Measurement[Any]]
    setup: Setup
    settings: Settings

    def answer(self, runner: DeviceRunner) -> Measured:
        for _ in range(2):  # the second time with nothing else held on the device
            with suppress(MemoryError), runner.backend.faults_as_errors():
                return self.kind(runner, self.setup, self.settings).take()
            runner.keep_only(set())
        raise Infeasible("the arrays do not fit in the device's memory: each is held twice, to be restored")
