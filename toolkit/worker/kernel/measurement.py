"""The steps of a measurement that only a kernel has: compiling it, and the covering launch."""

from contextlib import suppress
from typing import NamedTuple

from ...runtime.errors import Infeasible, KernelError
from ...runtime.kernel import Resources
from ..measuring.measurement import Measurement
from ..measuring.trial import FIRST_POISON
from .covering import results_of
from .plan import Plan
from .runner import KernelRunner
from .trial import KernelTrial


class Compiled(NamedTuple):
    """What is known of a configuration before it runs."""

    resources: Resources  # of its first kernel
    timer: str
    offset_us: float


class KernelMeasurement(Measurement[KernelTrial]):
    """On the way it reports `Compiled`."""

    _runner: KernelRunner
    _setup: Plan

    def _load(self) -> None:
        module, timer = self._runner.backend.module(self._setup.variant), self._runner.timer
        self._runner.channel.enter("running", Compiled(module.kernels[0].resources, timer.label, timer.offset_us))
        if module.note:
            self._notes.append(module.note)

    def _first_run(self) -> tuple[KernelTrial, float]:
        trial = self._runner.trial(self._setup)
        first_us = self._run_fresh(trial, FIRST_POISON)
        self._find_reference(trial)
        self._verify(trial)
        return trial, first_us

    def _after(self, trial: KernelTrial) -> None:
        if self._setup.covering is None:
            self._runner.spare_trial = trial

    def _run_covering(self, plan: Plan) -> KernelTrial:
        covering = self._runner.trial(plan)
        self._run_fresh(covering, FIRST_POISON)
        covering.difference({})
        self._runner.channel.enter("waiting")
        return covering

    def _recall_precedent(self, paths: list[str]) -> None:
        answers = self._runner.covering_answers
        if self._setup.precedent and self._setup.precedent[0] not in answers:
            label, plan = self._setup.precedent
            self._runner.channel.enter("compiling")
            with suppress(Infeasible):
                answers.answer_of(self._run_covering(plan), paths, label)

    def _find_reference(self, trial: KernelTrial) -> None:
        if self._setup.covering is None:
            return
        trial.difference({})  # so that this launch's fault is not blamed on the covering one
        try:
            covering = self._run_covering(self._setup.covering)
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
