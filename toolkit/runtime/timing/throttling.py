"""Whether heat or a power fault has slowed a GPU's clocks, where the vendor's management library says so.

The ordinary power cap does not count: a heavy kernel meets it in its own program too.
"""

import ctypes
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

# Gives the cause, or "".
Reader = Callable[[], str]

_NVML_CAUSES = {0x20: "heat", 0x40: "heat", 0x80: "the power brake", 0x08: "a hardware slowdown"}
_AMD_SMI_CAUSES = ("active_prochot_thrm", "active_socket_thrm", "active_vr_thrm", "active_hbm_thrm")
_FRESH_S = 0.5


def _nvml_reader(bus_id: str) -> Reader:
    nvml, device = ctypes.CDLL("libnvidia-ml.so.1"), ctypes.c_void_p()
    if nvml.nvmlInit_v2() or nvml.nvmlDeviceGetHandleByPciBusId_v2(bus_id.encode(), ctypes.byref(device)):
        raise OSError("NVML does not know this GPU")

    def read() -> str:
        reasons = ctypes.c_ulonglong()
        nvml.nvmlDeviceGetCurrentClocksThrottleReasons(device, ctypes.byref(reasons))
        return next((cause for bit, cause in _NVML_CAUSES.items() if reasons.value & bit), "")

    return read


def _amd_smi_reader(bus_id: str) -> Reader:
    import amdsmi

    amdsmi.amdsmi_init()
    device = amdsmi.amdsmi_get_processor_handle_from_bdf(bus_id)

    def read() -> str:
        status = amdsmi.amdsmi_get_violation_status(device)
        return "heat" if any(status.get(name) == 1 for name in _AMD_SMI_CAUSES) else ""  # "N/A" if it cannot tell

    return read


class Throttling:
    """Asks on a thread of its own, since an answer can take longer than a whole row."""

    def __init__(self, vendor: str, bus_id: str) -> None:
        self._thread = ThreadPoolExecutor(1)
        self._reader = self._thread.submit(_amd_smi_reader if vendor == "amd" else _nvml_reader, bus_id)
        self._ask()

    def _read(self) -> str:
        with suppress(Exception):  # the library is optional, and has errors of its own for older GPUs
            return self._reader.result()()
        return ""

    def _ask(self) -> None:
        self._asked_at = time.monotonic()
        self._answer: Future[str] = self._thread.submit(self._read)

    def cause(self) -> str:
        """What slows the clocks, or "". It may be half a second late to notice, and never late to forget."""
        if not self._answer.done():
            return ""
        was_throttled = bool(self._answer.result())
        if was_throttled or time.monotonic() > self._asked_at + _FRESH_S:
            self._ask()
        return self._answer.result() if was_throttled else ""
