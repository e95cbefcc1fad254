"""The words and colours that mean the same in every chart."""

import textwrap
from collections.abc import Iterable, Mapping
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from ..geometry.openmp import OPENMP_RULES
from ..results.rows import IMITATED_WAVE_MODES, origin_of
from ..studies.overhead.study import GPU_SHARING, HOST_SHARING

# What Altair says that layering gives.
Layers = alt.LayerChart | alt.FacetChart

# From the Okabe-Ito palette, which colour-blind readers can tell apart.
MEASURED, CURRENT, BEST, FAILED, MODELLED = "#3d8fc6", "#e69f00", "#009e73", "#d55e00", "#999999"
SERIES = [MEASURED, "#cc79a7", "#8c6d31", "#7b6fd0", MODELLED, "#56c4d9", "#b5b530", "#e7969c"]

NONE_IS_BEST = "Configurations disagree about the answer, so none is best: give expect="
FITTED_RULE, SINGLE_SETTING = "fitted rule", "best single setting"

_SUBTITLE_CHARACTERS = 120  # Vega wraps nothing, and this many fit a page of 960 pixels
_THINNEST_PX, _THICKEST_PX, _RIM_PX = 1.5, 13, 2.5
_OWN_COLOURS = {FITTED_RULE: BEST, SINGLE_SETTING: CURRENT}
_RECURRING = (OPENMP_RULES, tuple(dict.fromkeys([*GPU_SHARING, *HOST_SHARING])))

_LABELS = {
    "vcores_per_wgp": "vcoresPerWgp",
    "blocks_per_cu": "blocks/CU",
    "block_size": "block size (threads)",
    "wave_size": "wave size",
    "time_us": "time (µs)",
    "gb_per_s": "memory bandwidth (GB/s)",
    "items_per_s": "items per second",
    "bytes_per_s": "bytes per second",
    "flops_per_s": "operations per second",
    "limit_share": "share of the limit",
    "joules": "energy (J)",
    "watts": "power (W)",
    "clock_mhz": "clock (MHz)",
    "memory_clock_mhz": "memory clock (MHz)",
    "shared_bytes": "LDS (bytes)",
    "billion_keys_per_s": "billion keys per second",
    "loss": "slower than the best by",
    "UNROLL": "unroll",
    "LANES": "lanes per key",
    "message_kib": "message (KiB)",
    "items": "loop iterations",
    "trip_count": "loop iterations",
    "compute_units": "CUs",
    "num_teams": "num_teams",
    "thread_limit": "thread_limit",
    "agprs": "AGPRs",
    "waves_per_simd": "waves per SIMD",
    "PAYLOAD_BYTES": "reduction (bytes)",
}


def label(name: str) -> str:
    return _LABELS.get(name, name.replace("_", " ") if name.islower() else name)


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {plural or noun + 's'}"


def value_label(name: str, value: Any) -> str:
    if isinstance(value, tuple):
        return " x ".join(map(str, value))
    if pd.isna(value) and name == "compute_units":
        return "its own"
    if pd.isna(value):
        return "cover" if name in ("blocks", "blocks_per_cu", "vcores_per_wgp") else "unset"
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    return f"{value:,}" if isinstance(value, int) and abs(value) >= 10**5 else str(value)


def setting_text(config: Mapping[str, Any]) -> str:
    return ", ".join(f"{label(name)} {value_label(name, value)}" for name, value in config.items())


def provenance_of(rows: Iterable[Mapping[str, Any]]) -> list[str]:
    """Where numbers come from, and what to bear in mind, as the lines of a chart's subtitle."""
    origins, cautions = dict[str, None](), dict[str, None]()
    for row in rows:
        warning = ": these are not GPU times" if row["backend"] == "emulator" else ""
        origins[origin_of(row, starts_sentence=True) + warning] = None
        if row["wave_mode"] in IMITATED_WAVE_MODES:
            cautions[
                f"Times for {row['wave_mode']} waves include the imitation, and do not predict native hardware"
            ] = None
        if row["status"] == "ok" and not row["checked"]:
            cautions["No reference was given"] = None
    return [*origins, *cautions]


def _kinds_of_row(table: pd.DataFrame) -> list[dict[str, Any]]:
    return (
        table.filter(["backend", "device", "recorded", "wave_mode", "status", "checked"])
        .drop_duplicates()
        .to_dict("records")
    )


def origin(table: pd.DataFrame) -> str:
    """Whether a table was measured, recorded or emulated, and on what.

    Args:
        table: Results, as from `sweep` or `study`.
    """
    return provenance_of(_kinds_of_row(table))[0]


def wrapped(*notes: str) -> list[str]:
    """The lines of a subtitle."""
    return [line for note in notes for line in textwrap.wrap(note, _SUBTITLE_CHARACTERS)]


def title(text: str, table: pd.DataFrame, *notes: str) -> alt.Title:
    cut_sizes = table["size_note"].dropna().unique() if "size_note" in table else ()
    return alt.Title(text or " ", subtitle=wrapped(*provenance_of(_kinds_of_row(table)), *cut_sizes, *notes))


def series_colour(field: str, values: Iterable[Any]) -> alt.Color:
    """A name that recurs across charts keeps its colour, and the others take those that are left."""
    values = list(dict.fromkeys(values))
    known = next((names for names in _RECURRING if set(names) & set(values)), ())
    order = [*known, *(value for value in values if value not in known and value not in _OWN_COLOURS)]
    colours = [_OWN_COLOURS.get(value) or SERIES[order.index(value) % len(SERIES)] for value in values]
    return alt.Color(f"{field}:N", scale=alt.Scale(domain=values, range=colours), title=label(field))


def nested_widths(field: str, values: Iterable[Any]) -> alt.StrokeWidth:
    """Each line is thinner than those drawn before it, so that lines which coincide all show.

    `values` must be in the data's order, which is the order of drawing.
    """
    values = list(dict.fromkeys(values))
    thickest_px = min(_THINNEST_PX + _RIM_PX * (len(values) - 1), _THICKEST_PX)
    widths_px = np.linspace(thickest_px, _THINNEST_PX, len(values)).tolist()
    return alt.StrokeWidth(f"{field}:N", legend=None).scale(type="ordinal", domain=values, range=widths_px)
