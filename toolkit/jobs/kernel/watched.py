"""A workload with one of its kernels made to log where its blocks run."""

from dataclasses import replace
from math import prod

import numpy as np

from ...geometry.device import DeviceSpec
from ...geometry.validate import ceil_div
from ...results.rows import Knobs
from ...runtime.variant import Variant
from ...runtime.watching import SETTING_FIELDS, SETTING_NAME, watched
from ...worker.data.values import Scratch
from ...worker.kernel.plan import Plan
from ...worker.kernel.watching import ENDS, WatchedMeasurement
from ...worker.machine import Machine, Settings
from ...worker.measuring.measurement import Measure
from .workload import Workload

_WORD_BYTES = 8


class Watched(Workload):
    """It shares `job`'s data and checks. The log of launch number `launch` takes at most `most_bytes`."""

    def __init__(self, job: Workload, launch: int, most_bytes: int) -> None:
        vars(self).update(vars(job))
        self._launch, self._most_bytes = launch, most_bytes

    def variant(self, config: Knobs, machine: Machine) -> Variant | None:
        variant = super().variant(config, machine)
        return variant and watched(variant, self._launch)

    def _setup(self, config: Knobs, device: DeviceSpec) -> Plan:
        plan = super()._setup(config, device)
        step = plan.steps[self._launch]
        blocks, threads = prod(step.grid), prod(step.block)
        words = ENDS + ceil_div(threads, plan.variant.wave.hardware_size)
        shift = (ceil_div(blocks, self._most_bytes // (words * _WORD_BYTES)) - 1).bit_length()
        records = Scratch((ceil_div(blocks, 2**shift), words), np.dtype(np.uint64))
        setting = dict(zip(SETTING_FIELDS, (records, blocks, threads, shift), strict=True))
        arguments = plan.arguments | {SETTING_NAME: setting}
        return replace(plan, variant=watched(plan.variant, self._launch), arguments=arguments)

    def _request(self, setup: Plan, settings: Settings, device: DeviceSpec) -> Measure:
        request = super()._request(setup, replace(settings, is_brief=True), device)
        return replace(request, kind=WatchedMeasurement)
