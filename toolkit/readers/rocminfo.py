"""The GPUs in the output of `rocminfo`."""

import re

from ..geometry.device import DeviceSpec
from ..paths import FilePath
from .files import open_text, plain_file

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_AGENT = re.compile(r"^[^\w\n]*Agent\s+(\d+)\s*$", re.MULTILINE)


def _field(agent: str, label: str, value: str = r"(\S.*?)?") -> str | None:
    """The first such field, since an agent's own come before its pools' and ISAs'."""
    found = re.search(rf"^[^\w\n]*{label}:[^\S\n]*{value}[^\S\n]*$", agent, re.MULTILINE)
    return found[1] if found else None


def _gpu(agent: str) -> DeviceSpec:
    number = r"(\d+)(?:\(0x[0-9a-fA-F]+\))?"
    fields = {
        "Name": _field(agent, "Name"),
        "Compute Unit": _field(agent, "Compute Unit", number),
        "Wavefront Size": _field(agent, "Wavefront Size", number),
        "Grid Max Size": _field(agent, "Grid Max Size per Dimension", rf"\s*x\s+{number}"),
    }
    missing = [label for label, text in fields.items() if not text]
    if missing:
        raise ValueError(f"it has no {missing[0]} line, so the file is cut off or filtered")
    arch, cus, wave_size, most_threads = map(str, fields.values())
    name = _field(agent, "Marketing Name") or arch
    return DeviceSpec(name, arch, int(cus), int(wave_size), max_grid_threads=int(most_threads))


def read_rocminfo(path: FilePath) -> list[DeviceSpec]:
    """A `DeviceSpec` for each GPU in the output of `rocminfo`, in its order.

    On RDNA, `rocminfo` counts CUs, which are twice HIP's multiprocessors.

    Args:
        path: A file that holds the whole output, down to its last line, `*** Done ***`.

    Example:
        >>> tk.read_rocminfo(tk.data_path("examples", "rocminfo.txt"))[0].arch
        'gfx942'
    """
    with plain_file(path) as file, open_text(file) as opened:
        text = _COLOUR.sub("", opened.read()).replace("\N{NO-BREAK SPACE}", " ")  # as pasted from a web page
    _, *parts = _AGENT.split(text)
    if not parts:
        raise ValueError(f"{path} is not rocminfo output: it has no `Agent 1` section")
    gpus = []
    for number, agent in zip(parts[::2], parts[1::2], strict=True):
        try:
            kind = _field(agent, "Device Type")
            if kind is None:
                raise ValueError("it has no Device Type line, so the file is cut off or filtered")
            if kind == "GPU":
                gpus.append(_gpu(agent))
        except ValueError as error:
            raise ValueError(f"{path}, agent {number}: {error}") from None
    if not re.search(r"\*\s*Done\s*\*", parts[-1]):
        raise ValueError(f"{path} is cut off, so GPUs may be missing. If none is, add its last line: *** Done ***")
    return gpus
