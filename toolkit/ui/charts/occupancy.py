"""Modelled occupancy: its cliffs as each resource varies, and what each block size does to it."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import altair as alt
import pandas as pd

from ...geometry.catalogue import spec
from ...geometry.device import DeviceSpec, has_wgps
from ...geometry.occupancy import Occupancy, occupancy, suggest_block_size
from ...geometry.targets import MAX_BLOCK_SIZE, agpr_file, most_shared_bytes
from ...readers.diagnosis.figures import as_register_keywords, lds_noun
from ...readers.diagnosis.findings import Case
from ..style import CURRENT, Layers, counted, label, series_colour
from .tables import curve

_SIMDS = 4  # of a CDNA CU, a WGP and an SM alike
_BLOCK_SIZES = range(32, MAX_BLOCK_SIZE + 1, 32)
# A device, a resource, an amount of it, the occupancy with that much, and whether that is the kernel's own amount.
_CliffRow = tuple[str, str, int, float, bool]


class _Resource(NamedTuple):
    """What one panel varies. `keywords` gives `occupancy`'s for an amount."""

    title: str
    own: int
    amounts: range
    keywords: Callable[[int], dict[str, Any]]


def _by_keyword(name: str, kernel: dict[str, Any], amounts: range) -> _Resource:
    return _Resource(label(name), kernel[name], amounts, lambda amount: {name: amount})


def _cliff_rows(device: DeviceSpec, kernel: dict[str, Any], resources: list[_Resource]) -> Iterator[_CliffRow]:
    for title, own, amounts, keywords in resources:
        for amount in sorted({*amounts, own}):
            yield device.name, title, amount, occupancy(device, **kernel | keywords(amount)).fraction, amount == own


def _caption(device: DeviceSpec, found: Occupancy) -> str:
    """Blocks are counted per CU on every AMD GPU, so that the lines compare."""
    blocks = "1 block" if found.blocks_per_cu == 1 else f"{found.blocks_per_cu:g} blocks"
    residency = f"{blocks} per {'SM' if found.unit == 'SM' else 'CU'}"
    if found.unit == "WGP":
        residency += f" ({found.blocks_per_unit} per WGP of two CUs)"
    residency += f", {found.fraction:.0%}"
    if found.fraction < 1:
        residency += f", limited by {' and '.join(found.limiters).replace('_', ' ')}"
    if found.compiler_waves_per_simd is not None:
        residency += f" (the compiler says {counted(found.compiler_waves_per_simd, 'wave')} per SIMD)"
    return f"{device.name}, waves of {found.demand.wave_size}: {residency}. Next step: {found.next_step}."


def _cliffs(rows: list[_CliffRow], y_title: str, has_legend: bool) -> alt.FacetChart:
    data = pd.DataFrame(rows, columns=["device", "resource", "value", "occupancy", "current"])
    colour = series_colour("device", data["device"])
    base = alt.Chart(width=190, height=200).encode(
        alt.X("value:Q", title=None).scale(nice=False),
        alt.Y("occupancy:Q", title=y_title).scale(domain=[0, 1]).axis(format="%"),
        colour.legend(orient="bottom") if has_legend else colour.legend(None),
    )
    lines = base.mark_line(interpolate="step-before")
    here = base.transform_filter("datum.current").mark_circle(size=130, opacity=1, stroke=CURRENT, strokeWidth=2)
    # Facets and not three charts, because Altair's cost of a redraw goes by the number of layers.
    panels = alt.Column("resource:N", title=None, sort=list(data["resource"].unique()))
    panels = panels.header(labelOrient="bottom", labelFontSize=11)
    return alt.layer(lines, here, data=data).facet(column=panels).resolve_scale(x="independent")


def launch_cliffs(case: Case) -> alt.FacetChart:
    """A traced kernel's occupancy as each resource that was recorded varies alone."""
    device, registers = case.device, case.figures.registers.least
    kernel: dict[str, Any] = case.figures.resources | {"block_size": case.threads}
    resources = [_by_keyword("block_size", kernel, _BLOCK_SIZES)]
    if registers:
        most = {"shared file": 512}.get(agpr_file(device.arch), 256 if device.vendor == "amd" else 255)
        keywords = partial(as_register_keywords, arch=device.arch)
        resources.append(_Resource("registers", registers, range(4, most + 1, 4), keywords))
    if "shared_bytes" in case.launch:
        lds = _by_keyword("shared_bytes", kernel, range(0, most_shared_bytes(device.arch) + 1, 256))
        resources.append(lds._replace(title=f"{lds_noun(device)} (bytes)"))
    note = "The ring is this kernel" if case.is_exact else "The ring is its best case, given what is unknown"
    y_title = "occupancy (modelled)" if case.is_exact else "occupancy, at most (modelled)"
    chart = _cliffs(list(_cliff_rows(device, kernel, resources)), y_title, has_legend=False)
    return chart.properties(title=alt.Title("Occupancy as each resource varies alone", subtitle=note))


def occupancy_chart(
    devices: Sequence[DeviceSpec | str], block_size: int, registers: int, shared_bytes: int = 0, wave_size: int = 32
) -> tuple[alt.FacetChart, str]:
    """A chart of modelled occupancy as each resource varies alone, and a caption with each device's next step.

    A ring marks the kernel as given. `live` takes the pair as it is.

    Args:
        devices: `DeviceSpec`s, products or targets, each of which gets a line.
        block_size: Threads per block.
        registers: Registers per lane; on AMD, VGPRs.
        shared_bytes: LDS per block, in bytes; 0 by default.
        wave_size: Lanes per wave, 32 (the default) or 64, on RDNA. Other devices have no choice, and keep their own.

    Example:
        >>> chart, caption = tk.occupancy_chart(["H100"], block_size=256, registers=32)
        >>> caption.partition(": ")[2]
        '8 blocks per SM, 100%. Next step: every wave slot of the SM is full.'
    """
    given = {"block_size": block_size, "registers": registers, "shared_bytes": shared_bytes}
    rows, captions = list[_CliffRow](), []
    for device in dict.fromkeys(map(spec, devices)):
        own_wave_size = wave_size if has_wgps(device.arch) else device.wave_size
        kernel: dict[str, Any] = given | {"wave_size": own_wave_size}
        resources = [
            _by_keyword("block_size", kernel, _BLOCK_SIZES),
            _by_keyword("registers", kernel, range(4, 257, 4)),
            _by_keyword("shared_bytes", kernel, range(0, most_shared_bytes(device.arch) + 1, 512)),
        ]
        rows += _cliff_rows(device, kernel, resources)
        captions.append(_caption(device, occupancy(device, **kernel)))
    return _cliffs(rows, "occupancy (modelled)", has_legend=True), "\n".join(captions)


def _waves_per_simd(found: Occupancy) -> float:
    return found.waves_per_unit / _SIMDS


def block_size_chart(
    device: DeviceSpec | str, registers: int, agprs: int = 0, shared_bytes: int = 0
) -> tuple[Layers, str]:
    """A chart of a kernel's modelled waves per SIMD at each block size, and a caption with the size that holds most.

    On AMD the compiler's own figure is drawn too. `live` takes the pair as it is.

    Args:
        device: A `DeviceSpec`, a product such as `"MI300X"`, or a target such as `"gfx942"`.
        registers: Registers per lane; on AMD, VGPRs.
        agprs: Accumulator registers per lane, which only CDNA has; 0 by default.
        shared_bytes: LDS per block, in bytes, whatever the block's size; 0 by default.

    Example:
        >>> chart, caption = tk.block_size_chart("MI300X", registers=72)
        >>> caption
        'Blocks of 256 threads hold the most: 7 waves per SIMD, in 7 blocks per CU (88% occupancy).'
    """
    gpu = spec(device)

    def at(block_size: int) -> Occupancy:
        return occupancy(gpu, block_size, registers, agprs=agprs, shared_bytes=shared_bytes)

    rows = []
    for size in range(64, MAX_BLOCK_SIZE + 1, 64):
        found = at(size)
        if found.compiler_waves_per_simd is not None:
            rows.append((size, "the compiler says", float(found.compiler_waves_per_simd)))
        rows.append((size, "whole blocks give", _waves_per_simd(found)))
    data = pd.DataFrame(rows, columns=["block_size", "waves", "waves_per_simd"])
    chart = curve(data, "block_size", "waves_per_simd", "waves", heading=f"Modelled for {gpu.name}")
    size = suggest_block_size(gpu, registers, agprs=agprs, shared_bytes=shared_bytes)
    if not size:
        limiters = " and ".join(at(gpu.wave_size).limiters).replace("_", " ")
        return chart, f"No block can launch: even one wave asks for too much in {limiters}."
    found = at(size)
    return chart, (
        f"Blocks of {size} threads hold the most: {_waves_per_simd(found):g} waves per SIMD, "
        f"in {counted(found.blocks_per_unit, 'block')} per {found.unit} ({found.fraction:.0%} occupancy)."
    )
