"""A device in a worker process, with all that is kept there from one row to the next."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial

from ...runtime.choice import select_backend
from ...runtime.gpu import Gpu
from ...runtime.service import Service
from ...runtime.timing import gpu_lock
from ...runtime.timing.sensors import Sensors
from ...runtime.timing.throttling import Throttling
from ...runtime.timing.timers import GpuTimer, HostTimer
from ..channel import Channel
from ..machine import Machine
from ..runner import Runner
from .disturbance import Disturbed
from .uploads import Uploads


class DeviceRunner(Runner):
    """One GPU, or the emulator."""

    calls_in_flight = 2

    def __init__(self, channel: Channel, device_index: int) -> None:
        super().__init__(channel, device_index)
        self.backend = backend = select_backend(device_index)
        self.service = Service(backend)
        self.uploads = Uploads(backend, channel)
        self.timer: GpuTimer | HostTimer = HostTimer()
        # A context in which no other worker on this machine uses the device.
        self.lock: Callable[[], AbstractContextManager[None]] = nullcontext
        self.throttle_cause: Callable[[], str] = str
        self.sensors: Sensors | None = None  # once a row has asked for energy
        if isinstance(backend, Gpu):
            self.throttle_cause = Throttling(backend.device.vendor, backend.bus_id).cause
            self.lock = partial(gpu_lock.one_gpu, backend.bus_id, partial(channel.enter, "waiting"))
            with gpu_lock.one_gpu(backend.bus_id):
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

    def require_full_clocks(self) -> None:
        if cause := self.throttle_cause():
            raise Disturbed(f"the GPU's clocks were slowed by {cause}: measure again when it has recovered")

    def keep_only(self, tokens: set[str]) -> None:
        self.uploads.keep_only(tokens)

    def release_memory(self) -> None:
        self.backend.release_memory()
