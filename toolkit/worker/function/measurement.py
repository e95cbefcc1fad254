"""The steps of a measurement that only a function has: above all, finding out whether the gate can time it."""

import time
from math import inf

from ...runtime.timing.timers import Action, GpuTimer
from ..measuring.measurement import Measurement
from ..measuring.trial import FIRST_POISON, TIMED_POISON
from ..measuring.warming import Preparation
from .call import Call
from .libraries import adopt_torch_settings, wait_for_device
from .runner import FunctionRunner
from .trial import CallTrial

HOST_COST_TIMER = "events, with the host's cost"
# The rest of the device takes no longer than this to finish after our stream, unless it has work of its own.
OTHER_STREAMS_US = 40
LEAST_WORK_US = 0.3  # an empty kernel takes longer
TRIES = 3  # since the host may stall in any one


def _took_us(action: Action) -> float:
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) * 1e6


class CallMeasurement(Measurement[CallTrial]):
    """The first call may compile, so it is checked and not timed."""

    _runner: FunctionRunner
    _setup: Call

    def _load(self) -> None:
        self._function = self._runner.uploads.functions(self._setup.function)["function"]
        self._runner.channel.enter("waiting")

    def _run_for_checking(self, trial: CallTrial, poison: int) -> None:
        self._runner.channel.enter("running")
        trial.run_for_checking(poison)
        self._verify(trial)

    def _first_run(self) -> tuple[CallTrial, float]:
        trial, timer = CallTrial(self._setup, self._function, self._runner), self._runner.timer
        adopt_torch_settings(self._setup.torch_settings)
        self._run_for_checking(trial, FIRST_POISON)
        self._columns |= {"timer": timer.label, "offset_us": timer.offset_us}
        gated_us = self._gated_us(trial, timer) if isinstance(timer, GpuTimer) else None
        if isinstance(gated_us, str):
            self._is_gated, trial.waits = False, True
            self._columns["timer"] = HOST_COST_TIMER
            self._notes.append(f"the time includes the host's cost, as {gated_us}")
        return trial, gated_us if isinstance(gated_us, float) else self._run_fresh(trial, TIMED_POISON)

    def _host_times_us(self, trial: CallTrial) -> tuple[float, float]:
        """How long a call takes to return, and how long other streams then work on after ours."""
        backend = self._runner.backend
        self._runner.channel.enter("running")
        trial.restore(TIMED_POISON)
        wait_for_device(backend)
        call_us = _took_us(trial.run)
        backend.current_stream().synchronize()
        return call_us, _took_us(lambda: wait_for_device(backend))

    def _gated_us(self, trial: CallTrial, timer: GpuTimer) -> float | str:
        """One time without the host's cost, or why there can be none."""
        if not timer.gate_works:
            return "the gate does not work here"
        call_us = rest_us = inf
        for _ in range(TRIES):
            if rest_us > OTHER_STREAMS_US:
                call_us, rest_us = self._host_times_us(trial)
        if rest_us > OTHER_STREAMS_US:
            return "the function works on another stream"
        gated_us = timer.try_gated(lambda: trial.restore(TIMED_POISON), trial.run, call_us)
        if gated_us is None:
            return "the function waits for the GPU"
        return gated_us if gated_us >= LEAST_WORK_US else "the function launches nothing on the current stream"

    def _time(self, trial: CallTrial, count: int, prepare: Action, gated: bool = True) -> list[float]:
        if trial.waits:  # or the host's work would hide behind the preparation
            prepare = Preparation([prepare, lambda: wait_for_device(self._runner.backend)], restores_all=False)
        return super()._time(trial, count, prepare, gated)

    def _verify_again(self, trial: CallTrial, preparation: Preparation) -> None:
        self._run_for_checking(trial, TIMED_POISON)
