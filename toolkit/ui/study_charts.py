"""Charts for one question each: occupancy cliffs, OpenMP grids and diagnoses."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from ..geometry.catalogue import spec
from ..geometry.device import DeviceSpec, has_wgps
from ..geometry.occupancy import Occupancy, occupancy
from ..geometry.targets import agpr_file, most_shared_bytes
from ..readers.diagnose import NOTHING_FOUND, SOMETHING_TO_TRY, UNKNOWN
from ..readers.diagnosis.figures import as_register_keywords, lds_noun
from ..readers.diagnosis.findings import Case
from ..results.problems import chosen
from ..results.rows import device_of
from ..studies.openmp.study import Rule, openmp_choices
from .charts import HEIGHT, heat_map
from .style import (
    BEST,
    CURRENT,
    FAILED,
    MODELLED,
    Layers,
    counted,
    label,
    nested_widths,
    series_colour,
)
from .traces.names import short_names

MOST_KERNELS = 20
_CLIFF_RANGES = {
    "block_size": range(32, 1025, 32),
    "registers": range(4, 257, 4),
}
VERDICT_COLOURS = {SOMETHING_TO_TRY: FAILED, NOTHING_FOUND: BEST, UNKNOWN: MODELLED}


def _cliff_rows(device: DeviceSpec, kernel: dict[str, Any]) -> list[tuple[str, str, int, float, bool]]:
    """The occupancy as each resource varies alone, and whether each value is the kernel's own."""
    rows = []
    lds_sizes = range(0, most_shared_bytes(device.arch) + 1, 512)
    for name, values in (_CLIFF_RANGES | {"shared_bytes": lds_sizes}).items():
        for value in sorted({*values, kernel[name]}):
            varied = kernel | {name: value}
            fraction = occupancy(device, **varied).fraction
            rows.append((device.name, label(name), value, fraction, value == kernel[name]))
    return rows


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


def _cliffs(rows: list[tuple[str, str, int, float, bool]], y_title: str, has_legend: bool) -> alt.FacetChart:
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
    device, resources, registers = case.device, case.figures.resources, case.figures.registers
    kernel: dict[str, Any] = resources | {"block_size": case.threads}
    rows = []

    def vary(title: str, own: int, values: range, keywords: Callable[[int], dict[str, Any]]) -> None:
        for value in sorted({*values, own}):
            rows.append(
                (device.name, title, value, occupancy(device, **kernel | keywords(value)).fraction, value == own)
            )

    vary(label("block_size"), case.threads, _CLIFF_RANGES["block_size"], lambda size: {"block_size": size})
    if registers.least:
        most = {"shared file": 512}.get(agpr_file(device.arch), 256 if device.vendor == "amd" else 255)
        vary(
            "registers", registers.least, range(4, most + 1, 4), lambda count: as_register_keywords(count, device.arch)
        )
    if "shared_bytes" in case.launch:
        title = f"{lds_noun(device)} (bytes)"
        sizes = range(0, most_shared_bytes(device.arch) + 1, 256)
        vary(title, resources["shared_bytes"], sizes, lambda size: {"shared_bytes": size})
    note = "The ring is this kernel" if case.is_exact else "The ring is its best case, given what is unknown"
    chart = _cliffs(
        rows, "occupancy (modelled)" if case.is_exact else "occupancy, at most (modelled)", has_legend=False
    )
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
    resources = {"block_size": block_size, "registers": registers, "shared_bytes": shared_bytes}
    rows, captions = [], []
    for device in dict.fromkeys(map(spec, devices)):
        own_wave_size = wave_size if has_wgps(device.arch) else device.wave_size
        kernel: dict[str, Any] = resources | {"wave_size": own_wave_size}
        rows += _cliff_rows(device, kernel)
        captions.append(_caption(device, occupancy(device, **kernel)))
    return _cliffs(rows, "occupancy (modelled)", has_legend=True), "\n".join(captions)


def openmp_grid_chart(
    device: DeviceSpec | str, shape: str = "spmd", rules: Mapping[str, Rule] | None = None
) -> alt.HConcatChart:
    """A chart of each rule set's blocks and block size, for loops of 100 to 10**8 iterations. It needs no GPU.

    Args:
        device: An AMD or NVIDIA GPU: a `DeviceSpec` with a CU count, or a product's name.
        shape: The kind of kernel, one of `OPENMP_SHAPES`; `"spmd"` by default.
        rules: Your own rules to draw as well, by name, as for `openmp_choices`; none by default.
    """
    evenly_spaced = np.geomspace(100, 1e8, 61).astype(int).tolist()
    items = sorted({*evenly_spaced, 9000, 9001})  # rocm-before has a cliff between those two
    choices = openmp_choices(device, items, [shape], rules)
    data = choices.loc[choices["reading"] == "native", ["rules", "items", "blocks", "block_size"]]
    x = alt.X("items:Q", title=label("items")).scale(type="log").axis(format="~s", tickCount=7)
    lines = alt.Chart(data, width=270, height=HEIGHT).mark_line(tooltip=True)
    colour = series_colour("rules", data["rules"]).legend(orient="bottom")
    lines = lines.encode(x, colour, nested_widths("rules", data["rules"]))

    def panel(name: str, base: int) -> alt.Chart:
        return lines.encode(alt.Y(f"{name}:Q", title=label(name)).scale(type="log", base=base))

    heading = alt.Title(f"{shape} on {spec(device).name}", subtitle="Modelled; rocm-merged is inferred")
    return alt.hconcat(panel("blocks", base=10), panel("block_size", base=2), title=heading)


def _with_blocks_per_cu(grids: pd.DataFrame, device: DeviceSpec) -> pd.DataFrame:
    """To three figures, since the values become an axis's labels."""
    exact = grids["blocks"] / device.count()
    return grids.assign(blocks_per_cu=exact.map("{:.3g}".format).astype(float))


def openmp_heat_map(
    table: pd.DataFrame, shape: str, items: int, reading: str = "native", rules: Mapping[str, Rule] | None = None
) -> Layers:
    """One loop's times over blocks/CU and block size, with the best outlined in green and each rule's choice in orange.

    Args:
        table: An `openmp_sweep` of one device, such as `tk.study("openmp")`.
        shape: The kind of kernel to show, which is a value of the table's `shape`.
        items: The loop's length in iterations, which is a value of the table's `items`.
        reading: Whose choices to outline: `"native"`, the default, for the device's own rules; or off AMD,
            `"literal"` or `"equal threads"` for AMD's rules with waves of 32 or 64.
        rules: Your own rules to outline as well, by name, as for `openmp_choices`; none by default.
    """
    device, loop = device_of(table), chosen(table, {"shape": shape, "items": items})
    choices = openmp_choices(device, [items], [shape], rules)
    picks = _with_blocks_per_cu(choices[choices["reading"] == reading], device)
    cells = _with_blocks_per_cu(loop, device).drop_duplicates(["blocks_per_cu", "block_size"])
    return heat_map(cells, "blocks_per_cu", "block_size", picks=picks, heading=f"{shape}, {items:,} iterations")


def diagnosis_chart(diagnosis: pd.DataFrame) -> Layers:
    """A chart of the 20 kernels that took longest, each with its first finding. With no times, it counts launches.

    A kernel with no finding is green, or grey if the file records too little to tell.

    Args:
        diagnosis: A table from `diagnose`, in the order in which that gives it.
    """
    top = diagnosis.head(MOST_KERNELS)[["kernel", "time_us", "launches", "verdict", "findings", "advice", "unknown"]]
    amount = "time_us" if top["time_us"].notna().any() else "launches"
    data = top.assign(
        name=[f"{rank}. {name}" for rank, name in enumerate(short_names(top["kernel"]), 1)],
        finding=[str(text).partition(";")[0] for text in top["findings"]],
    )
    details = ["kernel:N", "findings:N", "advice:N", "unknown:N"]
    base = alt.Chart(data).encode(alt.Y("name:N", sort=None, title=None).axis(labelLimit=420), tooltip=details)
    colour = alt.Color("verdict:N", title=None).scale(
        domain=list(VERDICT_COLOURS), range=list(VERDICT_COLOURS.values())
    )
    bars = base.mark_bar().encode(alt.X(f"{amount}:Q", title=f"total {label(amount)}"), colour.legend(orient="bottom"))
    words = base.mark_text(align="left").encode(x=alt.value(306), text="finding:N")
    devices = ", ".join(diagnosis["modelled_for"].unique())
    heading = alt.Title("Where the time goes", subtitle=f"Recorded in the file; findings modelled for {devices}")
    return alt.layer(bars, words).properties(width=300, height=alt.Step(24), title=heading)
