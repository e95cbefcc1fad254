"""Charts for one question each: occupancy cliffs, OpenMP grids, timelines and diagnoses."""

from collections.abc import Mapping, Sequence
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from ..experiment.region_trace import RegionTrace
from ..geometry.catalogue import spec
from ..geometry.device import DeviceSpec, has_wgps
from ..geometry.occupancy import occupancy
from ..results.rows import device_of
from ..studies.openmp.study import Rule, openmp_choices
from .charts import HEIGHT, WIDTH, heat_map
from .style import BEST, CURRENT, FAILED, MEASURED, MODELLED, SERIES, Layers, label, provenance_of, series_colour

MOST_TIMELINE_REGIONS, MOST_KERNELS = 3000, 20
_CLIFF_RANGES = {
    "block_size": range(32, 1025, 32),
    "registers": range(4, 257, 4),
    "shared_bytes": range(0, 65537, 1024),
}


def occupancy_chart(
    devices: Sequence[DeviceSpec | str], block_size: int, registers: int, shared_bytes: int = 0, wave_size: int = 32
) -> tuple[alt.FacetChart, str]:
    """Occupancy as each resource varies with the others held, and a caption with each device's next step.

    `wave_size` applies to the devices that have a choice.
    """
    now: dict[str, Any] = {"block_size": block_size, "registers": registers, "shared_bytes": shared_bytes}
    rows, lines = [], []
    for device in dict.fromkeys(map(spec, devices)):
        fixed: dict[str, Any] = {"wave_size": wave_size if has_wgps(device.arch) else device.wave_size}
        for name, values in _CLIFF_RANGES.items():
            for value in sorted({*values, now[name]}):
                fraction = occupancy(device, **fixed | now | {name: value}).fraction
                rows.append((device.name, label(name), value, fraction, value == now[name]))
        found = occupancy(device, **fixed | now)
        compiler = f" (the compiler says {found.compiler_waves_per_simd} waves per SIMD)" * (device.vendor == "amd")
        lines.append(
            f"{device.name}, waves of {fixed['wave_size']}: {found.blocks_per_unit} blocks per {found.unit}, "
            f"{found.fraction:.0%}{compiler}. Next step: {found.next_step}."
        )
    data = pd.DataFrame(rows, columns=["device", "resource", "value", "occupancy", "current"])
    base = alt.Chart(width=190, height=200).encode(
        alt.X("value:Q", title=None).scale(nice=False),
        alt.Y("occupancy:Q", title="occupancy (modelled)").scale(domain=[0, 1]).axis(format="%"),
        series_colour("device", data["device"]).legend(orient="bottom"),
    )
    here = base.transform_filter("datum.current").mark_circle(size=130, opacity=1, stroke=CURRENT, strokeWidth=2)
    # Facets and not three charts, because Altair's cost of a redraw goes by the number of layers.
    panels = alt.Column("resource:N", title=None, sort=list(map(label, now))).header(
        labelOrient="bottom", labelFontSize=11
    )
    chart = alt.layer(base.mark_line(interpolate="step-before"), here, data=data).facet(column=panels)
    return chart.resolve_scale(x="independent"), "\n".join(lines)


def openmp_grid_chart(
    device: DeviceSpec | str, shape: str = "spmd", rules: Mapping[str, Rule] | None = None
) -> alt.HConcatChart:
    """Each rule set's blocks and threads against the loop's length. It needs no GPU."""
    items = np.unique(np.r_[np.geomspace(100, 1e8, 61).astype(int), 9000, 9001]).tolist()
    data = openmp_choices(device, items, [shape], rules).query("reading == 'native'")[
        ["rules", "items", "blocks", "block_size"]
    ]
    x = alt.X("items:Q", title=label("items")).scale(type="log").axis(format="~s", tickCount=7)
    lines = alt.Chart(data, width=270, height=HEIGHT).mark_line(tooltip=True, opacity=0.8)
    lines = lines.encode(x, series_colour("rules", data["rules"]), alt.StrokeDash("rules:N", legend=None))
    panels = (
        lines.encode(alt.Y(f"{name}:Q", title=label(name)).scale(type="log", base=base))
        for name, base in (("blocks", 10), ("block_size", 2))
    )
    return alt.hconcat(
        *panels, title=alt.Title(f"{shape} on {spec(device).name}", subtitle="Modelled; rocm-merged is inferred")
    )


def openmp_heat_map(
    table: pd.DataFrame, shape: str, items: int, reading: str = "native", rules: Mapping[str, Rule] | None = None
) -> Layers:
    """An `openmp_sweep`'s times for one loop over blocks/CU and block size, with each rule set's choice."""
    device = device_of(table)
    picks = openmp_choices(device, [items], [shape], rules).query("reading == @reading")
    rows = table[(table["shape"] == shape) & (table["items"] == items)]
    rows, picks = (
        each.assign(blocks_per_cu=(each["blocks"] / device.count()).map("{:.3g}".format).astype(float))
        for each in (rows, picks)
    )
    rows = rows.drop_duplicates(["blocks_per_cu", "block_size"])
    return heat_map(rows, "blocks_per_cu", "block_size", picks=picks, heading=f"{shape}, {items:,} iterations")


def timeline(recording: RegionTrace, workers: int = 24) -> alt.Chart:
    """The regions of some evenly spaced workers, up to the first few thousand."""
    regions = recording.regions.query("region != 'worker'")
    everyone = regions["worker"].unique()
    shown = regions[regions["worker"].isin(everyone[:: -(-len(everyone) // workers) or 1])]
    data = (
        shown.nsmallest(MOST_TIMELINE_REGIONS, "start_us").sort_values("depth").eval("end_us = start_us + duration_us")
    )
    colours = {"task": MEASURED, "wait": MODELLED, "lock held": FAILED}
    colours |= dict(zip(sorted(set(data["region"]) - set(colours)), SERIES[1:] * 2, strict=False))
    notes = [
        *provenance_of([recording.row]),
        f"{len(data)} of {len(regions)} regions; a full buffer dropped {recording.dropped}",
    ]
    return (
        alt.Chart(data[["worker", "region", "start_us", "end_us"]], title=alt.Title("Timeline", subtitle=notes))
        .mark_bar(tooltip=True, stroke="white", strokeWidth=0.3)
        .encode(
            alt.X("start_us:Q", title=label("time_us")).scale(nice=False),
            alt.X2("end_us:Q"),
            alt.Y("worker:O").axis(labelOverlap=True),
            alt.Color("region:N").scale(domain=list(colours), range=list(colours.values())),
        )
        .properties(width=WIDTH, height=HEIGHT)
    )


def diagnosis_chart(diagnosis: pd.DataFrame) -> Layers:
    """The kernels of a `diagnose` table that took longest, each with its first finding."""
    top = diagnosis.head(MOST_KERNELS).reindex(columns=["kernel", "time_us", "launches", "findings", "advice"])
    amount = "time_us" if top["time_us"].notna().any() else "launches"
    names = top["kernel"].astype(str).str.replace(r"^(void |__omp_offloading_\w+?_\w+?_)", "", regex=True)
    data = top.assign(
        name=[f"{rank}. {name}" for rank, name in enumerate(names, 1)],
        finding=[str(text).partition(";")[0] for text in top["findings"]],
        verdict=np.where(top["findings"] == "", "nothing found", "something to try"),
    )
    base = alt.Chart(data).encode(
        alt.Y("name:N", sort=None, title=None), tooltip=["kernel:N", "findings:N", "advice:N"]
    )
    colour = alt.Color("verdict:N", title=None).scale(
        domain=["something to try", "nothing found"], range=[FAILED, BEST]
    )
    bars = base.mark_bar().encode(alt.X(f"{amount}:Q", title=f"total {label(amount)}"), colour.legend(orient="bottom"))
    words = base.mark_text(align="left").encode(x=alt.value(306), text="finding:N")
    devices = ", ".join(diagnosis["modelled_for"].unique())
    heading = alt.Title("Where the time goes", subtitle=f"Recorded in the file; findings modelled for {devices}")
    return alt.layer(bars, words).properties(width=300, height=alt.Step(24), title=heading)
