"""A workload's launches: how the knobs become each one's grid, block and dynamic LDS."""

import re
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

from ...geometry.validate import ceil_div, extent, whole
from ...results.rows import BLOCK_AXES
from ...runtime.kernel import Dim3
from ...worker.data.config import value_for

DEFAULT_BLOCKS: dict[int, Any] = {1: 256, 2: (16, 16), 3: (8, 8, 4)}


class Launch(NamedTuple):
    """One of a workload's launches. What is left out follows the workload.

    Args:
        name: The kernel, with any template arguments.
        args: Names from the workload's `args`, in this kernel's order. By default, all of them.
        blocks: The grid, as a count or a tuple of up to three, or a function of the configuration that gives one.
        block_size: Threads per block, in the same forms.
        shared_bytes: Dynamic LDS per block, or a function that gives it.
    """

    name: str
    args: Sequence[str] | None = None
    blocks: Any = None
    block_size: Any = None
    shared_bytes: Any = None


def listed(name: str | Launch | Sequence[str | Launch]) -> list[Launch]:
    """What a workload was given as its `name`, as launches."""
    given: Sequence[str | Launch] = [name] if isinstance(name, str | Launch) else name
    launches = [Launch(each) if isinstance(each, str) else each for each in given]
    for launch in launches:
        if not isinstance(launch, Launch) or not re.fullmatch(r"[\w:]+\s*(<[^;{}#\n]*>)?", launch.name):
            shown = launch.name if isinstance(launch, Launch) else launch
            raise ValueError(f"{shown!r} is not a kernel's name, such as 'saxpy' or 'scale<float, 4>'")
    return launches


def collapsed(shape: Dim3) -> int | Dim3:
    """A shape as rows and functions see it: a plain count if it has one dimension."""
    return shape[0] if len(shape) == 1 else shape


def block_from_axes(config: Mapping[str, Any], names: Sequence[str] = BLOCK_AXES) -> int | Dim3 | None:
    """The block that knobs for its sides describe, if there are any. The others default as in Kernel Tuner."""
    given = [axis for axis, name in enumerate(names) if config.get(name) is not None]
    if not given:
        return None
    sides = (config.get(name) or usual for name, usual in zip(names, (256, 1, 1), strict=False))
    return collapsed(tuple(sides)[: given[-1] + 1])


def sides_of(block: Dim3) -> dict[str, int]:
    return dict(zip(BLOCK_AXES, (*block, 1, 1), strict=False))


def block_of(launch: Launch, values: Mapping[str, Any]) -> Dim3:
    return extent(
        "block_size", values["block_size"] if launch.block_size is None else value_for(launch.block_size, values)
    )


def grid_of(launch: Launch, values: Mapping[str, Any], block: Dim3, size: Dim3 | None) -> Dim3 | None:
    """None if nothing sets the grid, and there is no size for it to cover."""
    device = values["device"]
    if launch.blocks is not None:
        return extent("blocks", value_for(launch.blocks, values))
    if values.get("blocks_per_cu"):
        return (values["blocks_per_cu"] * device.count(),)
    if values.get("vcores_per_wgp"):
        return (values["vcores_per_wgp"] * device.count(wgps=True),)
    if values.get("blocks"):
        return extent("blocks", values["blocks"])
    if size is None:
        return None
    return tuple(max(1, ceil_div(items, threads)) for items, threads in zip_longest(size, block, fillvalue=1))


def shared_bytes_of(launch: Launch, usual: Any, values: Mapping[str, Any]) -> int:
    return whole("shared_bytes", value_for(usual if launch.shared_bytes is None else launch.shared_bytes, values))
