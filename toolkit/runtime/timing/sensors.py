"""A GPU's sensors, through its vendor's management library. Any call may raise an error of that library's own."""

from abc import ABC, abstractmethod
from math import nan
from typing import NamedTuple

_NVML_CAUSES = {0x20: "heat", 0x40: "heat", 0x80: "the power brake", 0x08: "a hardware slowdown"}
_AMD_SMI_CAUSES = ("active_prochot_thrm", "active_socket_thrm", "active_vr_thrm", "active_hbm_thrm")


class Clocks(NamedTuple):
    """As they are now. NaN is one that the GPU does not report."""

    clock_mhz: float
    memory_clock_mhz: float


class Sensors(ABC):
    """Those of the GPU at one bus address."""

    package: str  # as pip names it

    @abstractmethod
    def __init__(self, bus_id: str) -> None: ...

    @abstractmethod
    def slowdown(self) -> str:
        """What slows the clocks, other than the power cap, or ""."""

    @abstractmethod
    def joules(self) -> float:
        """A running count for the whole board. It moves in steps."""

    @abstractmethod
    def clocks(self) -> Clocks: ...


class NvidiaSensors(Sensors):
    """Through NVML."""

    package = "nvidia-ml-py"

    def __init__(self, bus_id: str) -> None:
        import pynvml

        pynvml.nvmlInit()
        self._nvml, self._device = pynvml, pynvml.nvmlDeviceGetHandleByPciBusId(bus_id.encode())

    def slowdown(self) -> str:
        reasons = self._nvml.nvmlDeviceGetCurrentClocksEventReasons(self._device)
        return next((cause for bit, cause in _NVML_CAUSES.items() if reasons & bit), "")

    def joules(self) -> float:
        return self._nvml.nvmlDeviceGetTotalEnergyConsumption(self._device) / 1e3

    def clocks(self) -> Clocks:
        kinds = self._nvml.NVML_CLOCK_SM, self._nvml.NVML_CLOCK_MEM
        return Clocks(*(float(self._nvml.nvmlDeviceGetClockInfo(self._device, kind)) for kind in kinds))


class AmdSensors(Sensors):
    """Through AMD SMI, which gives "N/A" for what it cannot tell."""

    package = "amdsmi"

    def __init__(self, bus_id: str) -> None:
        import amdsmi

        amdsmi.amdsmi_init()
        self._smi, self._device = amdsmi, amdsmi.amdsmi_get_processor_handle_from_bdf(bus_id)

    def slowdown(self) -> str:
        status = self._smi.amdsmi_get_violation_status(self._device)
        return "heat" if any(status.get(name) == 1 for name in _AMD_SMI_CAUSES) else ""

    def joules(self) -> float:
        count = self._smi.amdsmi_get_energy_count(self._device)
        return count["energy_accumulator"] * count["counter_resolution"] / 1e6  # the resolution is in µJ

    def clocks(self) -> Clocks:
        kinds = self._smi.AmdSmiClkType.GFX, self._smi.AmdSmiClkType.MEM
        found = (self._smi.amdsmi_get_clock_info(self._device, kind)["clk"] for kind in kinds)
        return Clocks(*(nan if mhz == "N/A" else float(mhz) for mhz in found))


SENSORS: dict[str, type[Sensors]] = {"amd": AmdSensors, "nvidia": NvidiaSensors}
