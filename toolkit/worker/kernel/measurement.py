"""The steps that check and time one configuration. docs/timing.md gives the method."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...runtime.errors import KernelError, Wrong
from ...runtime.kernel import Resources
from ..data.config import Config
from ..machine import Settings
from ..sampling import Summary, collect, is_hopeless, summarise
from .observers import Metrics, Observer
from .plan import Plan
from .runner import KernelRunner
from .trial import FIRST_POISON, TIMED_POISON, Trial


class Compiled(NamedTuple):
    """What is known of a configuration before it runs."""

    resources: Resources  # of its first kernel
    timer: str
    offset_us: float


class Measured(NamedTuple):
    """A configuration that gave the right answer."""

    time_us: Summary
    notes: list[str]  # what to bear in mind
    columns: dict[str, Any]  # from the observers


class Measurement:
    """One plan on its way to a time. Any step may raise a `KernelError`, which becomes the row's status."""

    def __init__(self, runner: KernelRunner, plan: Plan, settings: Settings) -> None:
        self._runner, self._plan, self._settings = runner, plan, settings
        self._notes: list[str] = []
        self._columns: dict[str, Any] = {}

    def take(self) -> Measured:
        self._compile()
        check, observers = self._load_functions()
        with self._runner.lock():
            trial = self._runner.trial(self._plan)
            first_us = self._run_fresh(trial)
            self._find_reference(trial)
            self._verify(trial, check)
            summary = summarise(self._sample(trial, first_us))
            # Or a kernel that drained a queue on its first launch could time nothing and still look right.
            self._verify(trial, check)
            trial.facts["time_us"] = summary.median
            for observer in observers:
                self._columns |= observer.while_held(trial)
        for observer in observers:
            self._runner.channel.enter("waiting")
            self._columns |= observer.afterwards(trial)
        return Measured(summary, self._notes, self._columns)

    def _compile(self) -> None:
        module, timer = self._runner.backend.module(self._plan.variant), self._runner.timer
        self._runner.channel.enter("waiting", Compiled(module.kernels[0].resources, timer.label, timer.offset_us))
        if module.unit.note:
            self._notes.append(module.unit.note)

    def _load_functions(self) -> tuple[Callable[[Config], Any] | None, list[Observer]]:
        """The user's check, and the observers, the user's metrics first."""
        functions = dict(self._runner.uploads.functions(self._plan.functions)) if self._plan.functions else {}
        check = functions.pop("check", None)
        metrics = [Metrics(functions)] if functions else []
        return check, [*metrics, *self._settings.observers]

    def _time(self, trial: Trial, count: int, prepare: Callable[[], None], gated: bool) -> list[float]:
        self._runner.channel.enter("running")
        return self._runner.timer.sample(prepare, trial.run, count, gated)

    def _run_fresh(self, trial: Trial) -> float:
        """A first launch, whose time includes loading the kernel."""
        return self._time(trial, 1, partial(trial.restore, FIRST_POISON), gated=False)[0]

    def _find_reference(self, trial: Trial) -> None:
        if self._plan.covering is None:
            return
        trial.difference({})  # so that this launch's fault is not blamed on the covering one
        try:
            covering = self._runner.trial(self._plan.covering)
            self._run_fresh(covering)
            covering.difference({})
        except KernelError as error:
            raise type(error)(f"the covering launch, which stands in for expect=, failed: {error}") from None
        self._runner.channel.enter("waiting")
        answers = self._runner.covering_answers
        trial.wanted = answers.wanted_from(covering, trial)
        self._columns["reference"] = answers.label(covering, trial.wanted)

    def _verify(self, trial: Trial, check: Callable[[Config], Any] | None) -> None:
        trial.verify()
        if check is None:
            return
        self._runner.channel.enter("waiting")
        try:
            verdict = check(Config(trial))
        except AssertionError as error:
            raise Wrong(f"check failed: {str(error).strip()}") from None
        if verdict is not None and not np.all(verdict):
            raise Wrong("check returned false")

    def _sample(self, trial: Trial, first_us: float) -> list[float]:
        is_cold = self._settings.cache == "cold"
        cache_steps = [self._runner.timer.flush_caches] if is_cold else trial.warmers()

        def prepare() -> None:
            trial.restore(TIMED_POISON)
            for step in cache_steps:
                step()

        take = partial(self._time, trial, prepare=prepare, gated=True)
        best_us = self._settings.best_us
        if is_hopeless(first_us, best_us):  # which only a second launch can confirm
            times_us = take(1)
            if is_hopeless(times_us[0], best_us):
                self._notes.append(f"dropped after one sample: {times_us[0] / best_us:.0f}x the best so far")
                return times_us
        return collect(take, first_us, self._settings.precision_us)
