"""A device in a worker process, with all that is kept there from one plan to the next."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial

from ...runtime.choice import select_backend
from ...runtime.gpu import Gpu
from ...runtime.service import Service
from ...runtime.timing import gpu_lock
from ...runtime.timing.throttling import Throttling
from ...runtime.timing.timers import GpuTimer, HostTimer
from ..channel import Channel
from ..machine import Machine
from ..runner import Runner
from .covering import CoveringAnswers
from .plan import Plan
from .trial import Trial
from .uploads import Uploads


class KernelRunner(Runner):
    """Runs kernels on one GPU, or on the emulator."""

    calls_in_flight = 2

    def __init__(self, channel: Channel, device_index: int) -> None:
        super().__init__(channel, device_index)
        self.backend = backend = select_backend(device_index)
        self.service = Service(backend)
        self.uploads = Uploads(backend, channel)
        self.covering_answers = CoveringAnswers(backend)
        self.spare_trial: Trial | None = None  # the latest that passed, whose arrays may serve the next plan
        self.timer: GpuTimer | HostTimer = HostTimer()
        # A context in which no other worker on this machine uses the device.
        self.lock: Callable[[], AbstractContextManager[None]] = nullcontext
        self.throttle_cause: Callable[[], str] = str
        if isinstance(backend, Gpu):
            self.throttle_cause = Throttling(backend.device.vendor, backend.bus_id).cause
            self.lock = partial(gpu_lock.one_gpu, backend.bus_id)
            with self.lock():
                self.timer = GpuTimer(backend, self.service)
        device = backend.device
        self.machine = Machine(
            device.name,
            backend.name,
            backend.driver,
            device,
            backend.twins(),
            backend.max_shared_bytes,
            backend.compiler,
        )

    def keep_only(self, tokens: set[str]) -> None:
        self.uploads.keep_only(tokens)
        if not tokens:
            self.covering_answers.clear()
            self.spare_trial = None

    def forget_failures(self) -> None:
        self.backend.forget_failures()

    def release_memory(self) -> None:
        self.spare_trial = None
        self.backend.release_memory()

    def trial(self, plan: Plan) -> Trial:
        module, spare = self.backend.module(plan.variant), self.spare_trial
        self.spare_trial = None
        if spare and plan.covering is None and spare.turn_to(plan, module):
            return spare
        del spare  # its memory may be needed
        return Trial(plan, module, self.service, self.uploads)
