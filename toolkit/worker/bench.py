"""Inside a worker: compile, check and time one plan after another."""

import hashlib
import os
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from typing import Any

import numpy as np

from ..runtime import gpu_lock
from ..runtime.choice import select_backend
from ..runtime.errors import Crashed, Infeasible, KernelError, Wrong
from ..runtime.gpu import Gpu
from ..runtime.service import Service
from ..runtime.timers import GpuTimer, HostTimer
from ..runtime.variant import Variant
from .channel import Channel
from .comparison import parts_for, spaced_sample
from .config import Config
from .machine import Machine, Settings
from .plan import Plan
from .sampling import collect, is_hopeless, summarise
from .snapshots import Snapshot
from .trial import FIRST_POISON, TIMED_POISON, Trial, Wanted
from .uploads import Uploads

Fields = dict[str, Any]


class Bench:
    def __init__(self, channel: Channel, gpu_index: int) -> None:
        self._channel = channel
        self._backend = backend = select_backend(gpu_index)
        self._service = Service(backend)
        self._uploads = Uploads(backend, channel)
        self._references: deque[tuple[str, Any, dict[str, Wanted]]] = deque(maxlen=2)
        self._timer: GpuTimer | HostTimer = HostTimer()
        self._lock: Callable[[], AbstractContextManager[None]] = nullcontext
        if isinstance(backend, Gpu):
            self._lock = partial(gpu_lock.one_gpu, backend.bus_id)
            with self._lock():
                self._timer = GpuTimer(backend, self._service)
        self.machine = Machine(
            backend.device.name, backend.name, backend.driver, backend.device, backend.twins(), backend.max_shared_bytes
        )

    def keep_only(self, tokens: set[str]) -> None:
        self._uploads.keep_only(tokens)
        if not tokens:
            self._references.clear()

    def release_memory(self) -> None:
        self._backend.release_memory()

    def precompile(self, variants: list[Variant]) -> Fields:
        def compile_one(variant: Variant) -> None:
            self._backend.make_current()
            self._backend.try_compile(variant)

        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            list(pool.map(compile_one, variants))
        return {}

    def resources(self, variant: Variant) -> Fields:
        return {"resources": self._backend.compile(variant)[0].resources}

    def try_resources(self, variant: Variant) -> Fields:
        try:
            return self.resources(variant)
        except KernelError as error:
            return {"status": error.status, "reason": str(error)}

    def measure(self, plan: Plan, settings: Settings) -> Fields:
        try:
            for _ in range(2):
                with suppress(MemoryError), self._backend.faults_as_errors():
                    return self._measure(plan, settings)
                self.keep_only(set())
            raise Infeasible("the arrays do not fit in the device's memory: each is held twice, to be restored")
        except KernelError as error:
            # A bad access may have harmed the uploads, and a fault leaves the GPU's context unusable.
            return {"status": error.status, "reason": str(error), "restart": isinstance(error, Crashed)}

    def _trial(self, plan: Plan) -> Trial:
        return Trial(plan, self._backend.module(plan.variant), self._service, self._uploads)

    def _run(self, trial: Trial, count: int, prepare: Callable[[], None], gated: bool) -> list[float]:
        self._channel.enter("running")
        return self._timer.sample(prepare, trial.run, count, gated)

    def _run_fresh(self, trial: Trial) -> float:
        return self._run(trial, 1, partial(trial.restore, FIRST_POISON), gated=False)[0]

    def _measure(self, plan: Plan, settings: Settings) -> Fields:
        timed_by = {"timer": self._timer.label, "offset_us": self._timer.offset_us}
        self._channel.enter("waiting", self.resources(plan.variant) | timed_by)
        functions = dict(self._uploads.functions(plan.functions)) if plan.functions else {}
        check = functions.pop("check", None)
        notes = [self._backend.module(plan.variant).unit.note]

        def prepare() -> None:
            trial.restore(TIMED_POISON)
            for step in cache_steps:
                step()

        fields: Fields = {"status": "ok"}
        with self._lock():
            trial = self._trial(plan)
            cache_steps = [self._timer.flush_caches] if settings.cache == "cold" else trial.warmers()
            first_us = self._run_fresh(trial)
            if plan.covering:
                trial.difference({})  # so that this launch's fault is not blamed on the covering one
                trial.wanted, fields["reference"] = self._covering_result(trial, plan.covering)
            self._verify(trial, check)
            take = partial(self._run, trial, prepare=prepare, gated=True)
            # A first launch includes loading the kernel, so only a second can show that it is hopeless.
            if is_hopeless(first_us, settings.best_us) and is_hopeless((times_us := take(1))[0], settings.best_us):
                notes.append(f"dropped after one sample: {times_us[0] / settings.best_us:.0f}x the best so far")
            else:
                times_us = collect(take, first_us, settings.precision_us)
            self._verify(trial, check)
        fields |= zip(("time_us", "noise", "samples"), summarise(times_us), strict=True)
        fields["reason"] = " ".join(filter(None, notes))
        trial.facts["time_us"] = fields["time_us"]
        if settings.fetch or functions:
            self._channel.enter("waiting")
        if settings.fetch:
            fields["arrays"] = {name: trial[name] for name in trial.mutable}
        return fields | {name: np.asarray(metric(Config(trial))).item() for name, metric in functions.items()}

    def _verify(self, trial: Trial, check: Callable[[Config], Any] | None) -> None:
        trial.verify()
        if check is None:
            return
        self._channel.enter("waiting")
        try:
            verdict = check(Config(trial))
        except AssertionError as error:
            raise Wrong(f"check failed: {str(error).strip()}") from None
        if verdict is not None and not np.all(verdict):
            raise Wrong("check returned false")

    def _covering_result(self, trial: Trial, plan: Plan) -> tuple[dict[str, Wanted], str]:
        """What the covering launch gives, and a label that is the same for results that agree."""
        try:
            covering = self._trial(plan)
            self._run_fresh(covering)
            covering.difference({})
        except KernelError as error:
            raise type(error)(f"the covering launch, which stands in for expect=, failed: {error}") from None
        self._channel.enter("waiting")
        buffers = covering.buffers
        paths = [path for path in covering.mutable if isinstance(buffers[path], Snapshot) or path in plan.outputs]
        wanted = {}
        for path in paths:
            if buffers[path].layout != trial.buffers[path].layout:
                raise ValueError(f"{path}'s shape depends on the grid: make it a tk.Scratch, or give expect=")
            data, dtype = covering.arrays[path].data, buffers[path].dtype
            parts = parts_for(dtype, self._backend.to_host(spaced_sample(data, dtype.itemsize)), *plan.tolerance)
            allow_nan = path in trial.plan.nan_inputs
            parts = tuple(part._replace(tolerance=part.tolerance._replace(allow_nan=allow_nan)) for part in parts)
            wanted[path] = Wanted(data, parts)
        layout = [(path, buffers[path].layout) for path in paths]
        for label, known_layout, known in self._references:
            if known_layout == layout and not covering.difference(known):
                return wanted, label
        digest = hashlib.sha256()
        for data, _ in wanted.values():
            digest.update(self._backend.to_host(data).data)
        self._references.append((digest.hexdigest()[:12], layout, wanted))
        return wanted, self._references[-1][0]
