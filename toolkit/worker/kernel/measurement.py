"""The steps that check and time one configuration. docs/timing.md gives the method."""

from contextlib import suppress
from functools import partial
from inspect import isfunction
from typing import Any, NamedTuple

from ...runtime.errors import Infeasible, KernelError, Wrong
from ...runtime.kernel import Resources
from ...runtime.timing.timers import Action, GpuTimer
from ..data.config import Config
from ..machine import Settings
from ..sampling import Summary, are_enough, briefly, collect, is_hopeless, summarise
from .checks import Function, require_passes
from .covering import results_of
from .disturbance import Disturbed, Sampler, undisturbed
from .observers import Metrics, Observer
from .plan import Plan
from .runner import KernelRunner
from .trial import FIRST_POISON, TIMED_POISON, Trial
from .warming import Preparation, Warmer, restoring


class Relaunching(NamedTuple):
    """Reported before the kernel is given its own results. A failure from then on may be of that alone."""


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


def _passed(check: Function) -> str:
    """With the first line of the function's docstring, which says what that means."""
    meaning = (check.__doc__ or "").strip().partition("\n")[0].rstrip(".") if isfunction(check) else ""
    return f"passed its check: {meaning[0].lower()}{meaning[1:]}" if meaning else "passed its check"


class Measurement:
    """One plan on its way to a time. Any step may raise a `KernelError`, which becomes the row's status."""

    def __init__(self, runner: KernelRunner, plan: Plan, settings: Settings) -> None:
        self._runner, self._plan, self._settings = runner, plan, settings
        self._check: Function | None = None
        self._observers: list[Observer] = list(settings.observers)
        self._hint = plan.hint  # what else to consider if a result is wrong
        self._compared = [f"right answer in {', '.join(plan.expected)}"] if plan.expected else []
        self._notes: list[str] = []
        self._columns: dict[str, Any] = {}

    def take(self) -> Measured:
        self._compile()
        self._load_functions()
        with self._runner.lock():
            trial = self._runner.trial(self._plan)
            first_us = self._run_fresh(trial, FIRST_POISON)
            self._find_reference(trial)
            self._verify(trial)
            preparation = self._choose_preparation(trial, first_us)
            times_us = self._sample(trial, preparation, first_us)
            self._verify_again(trial, preparation)
            self._require_full_clocks()
            summary = summarise(times_us)
            trial.facts["time_us"] = summary.median
            for observer in self._observers:
                self._columns |= observer.while_held(trial)
        for observer in self._observers:
            self._runner.channel.enter("waiting")
            self._columns |= observer.afterwards(trial)
        if self._plan.covering is None:
            self._runner.spare_trial = trial
        return Measured(summary, self._notes, self._columns | {"compared": "; ".join(self._compared)})

    def _compile(self) -> None:
        module, timer = self._runner.backend.module(self._plan.variant), self._runner.timer
        self._runner.channel.enter("waiting", Compiled(module.kernels[0].resources, timer.label, timer.offset_us))
        if module.note:
            self._notes.append(module.note)

    def _load_functions(self) -> None:
        functions = dict(self._runner.uploads.functions(self._plan.functions)) if self._plan.functions else {}
        self._check = functions.pop("check", None)
        if self._check:
            self._compared.append(_passed(self._check))
        if functions:
            self._observers.insert(0, Metrics(functions))

    def _time(self, trial: Trial, count: int, prepare: Action, gated: bool = True) -> list[float]:
        self._runner.channel.enter("running")
        return self._runner.timer.sample(prepare, trial.run, count, gated)

    def _run_fresh(self, trial: Trial, poison: int) -> float:
        """With no gate, as the launch may have to load the kernel."""
        return self._time(trial, 1, partial(trial.restore, poison), gated=False)[0]

    def _run_covering(self, plan: Plan) -> Trial:
        covering = self._runner.trial(plan)
        self._run_fresh(covering, FIRST_POISON)
        covering.difference({})
        self._runner.channel.enter("waiting")
        return covering

    def _recall_precedent(self, paths: list[str]) -> None:
        answers = self._runner.covering_answers
        if self._plan.precedent and self._plan.precedent[0] not in answers:
            label, plan = self._plan.precedent
            self._runner.channel.enter("compiling")
            with suppress(Infeasible):
                answers.answer_of(self._run_covering(plan), paths, label)

    def _find_reference(self, trial: Trial) -> None:
        if self._plan.covering is None:
            return
        trial.difference({})  # so that this launch's fault is not blamed on the covering one
        try:
            covering = self._run_covering(self._plan.covering)
        except KernelError as error:
            raise type(error)(f"the covering launch, which stands in for expect=, failed: {error}") from None
        results, others = results_of(covering, trial)
        self._recall_precedent([*results, *others])
        answer = self._runner.covering_answers.answer_of(covering, [*results, *others])
        # Against this covering launch's own values, or two tolerances would add up.
        trial.wanted = {path: want._replace(data=covering.arrays[path].data) for path, want in answer.wanted.items()}
        self._columns["reference"] = answer.label
        self._hint = f"; no reference was given, so this is against the covering launch{self._hint}"
        if results:
            self._compared.append(f"agrees with the covering launch in {', '.join(results)}")
        else:
            self._notes.append("nothing was compared, as no array holds a result that all grids share: give check=")

    def _verify(self, trial: Trial) -> None:
        try:
            if difference := trial.difference(trial.wanted):
                raise Wrong(difference + self._hint)
            if self._check:
                self._runner.channel.enter("waiting")
                require_passes(self._check, Config(trial))
        except Wrong:
            trial.require_const_unwritten()
            raise

    def _verify_again(self, trial: Trial, preparation: Preparation) -> None:
        """Or a kernel with a state of its own could time nothing after its first launch, and still look right."""
        if not preparation.restores_all:
            self._run_fresh(trial, TIMED_POISON)
        self._verify(trial)

    def _choose_preparation(self, trial: Trial, first_us: float) -> Preparation:
        timer = self._runner.timer
        if not isinstance(timer, GpuTimer):
            return restoring(trial)
        if self._settings.cache == "cold":
            return restoring(trial, timer.flush_caches)
        announce = partial(self._runner.channel.enter, "running", Relaunching())
        warmer = Warmer(
            trial, first_us, timer, partial(self._time, trial), announce if self._plan.may_relaunch else None
        )
        return warmer.preparation(self._settings.is_brief)

    def _sample(self, trial: Trial, preparation: Preparation, first_us: float) -> list[float]:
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
            times_us = self._drop_disturbed(trial, preparation, times_us, timer, agree)
        if is_dropped and len(times_us) == 1:
            self._notes.append(f"dropped after one sample: {times_us[0] / settings.best_us:.0f}x the best so far")
        return times_us

    def _drop_disturbed(
        self, trial: Trial, prepare: Action, times_us: list[float], timer: GpuTimer, agree: bool
    ) -> list[float]:
        def take_after(pause_us: float) -> float:
            return self._time(trial, 1, Preparation([partial(timer.idle, pause_us), prepare], False))[0]

        take = partial(self._time, trial, prepare=prepare)
        kept = undisturbed(times_us, Sampler(take, take_after, timer.watch, timer.waits_us), agree)
        if kept.note:
            self._notes.append(kept.note)
        return kept.times_us

    def _require_full_clocks(self) -> None:
        if cause := self._runner.throttle_cause():
            raise Disturbed(f"the GPU's clocks were slowed by {cause}: measure again when it has recovered")
