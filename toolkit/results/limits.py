"""How near a row is to its device's limits. It sees only numbers, and docs/limits.md gives the method."""

from collections.abc import Mapping
from math import nan
from typing import Any, NamedTuple

from .rows import Row, plain

MEASURED_FLOP_TYPES = ("float32", "float64")
FLOP_TYPES = (*MEASURED_FLOP_TYPES, "float16", "matrix")
NOT_MEASURED = "not measured"
# Data of a size that is read this much faster than memory comes largely from the cache.
CACHE_GAIN = 1.15
# Another kernel may beat ours by this much. Beyond it, the share is of the wrong limit or the wrong amount.
PLAUSIBLE_SHARE = 1.1
SHORT_US = 10  # starting and ending a launch takes a good part of this


class Limits(NamedTuple):
    """The most that our own kernels reach on a device."""

    memory_bytes_per_s: float
    rereading: list[tuple[int, float]]  # bytes that are read over and over, fewest first, each with the bytes a second
    flops_per_s: dict[str, float]  # by type, without the matrix cores

    def for_data(self, data_bytes: float, cache: str) -> tuple[str, float]:
        """The name and the bytes a second of the limit that holds for this much data."""
        below = max((size for size, _ in self.rereading if size <= data_bytes), default=0)
        fastest = max((rate for size, rate in self.rereading if size >= below), default=0.0)
        if cache == "warm" and fastest > CACHE_GAIN * self.memory_bytes_per_s:
            return "cache", fastest
        return "memory", self.memory_bytes_per_s


class Amounts(NamedTuple):
    """What one run does. None is an amount that was not given."""

    bytes_moved: float | None
    flops: float | None
    flop_type: str | None
    data_bytes: float  # that it touches, each counted once


def rates(amounts: Amounts, time_us: float) -> Row:
    """The columns that need no limits, with the others empty."""
    per_s = [nan if amount is None else amount / time_us * 1e6 for amount in (amounts.bytes_moved, amounts.flops)]
    given = {"bytes_per_s": per_s[0], "flops_per_s": per_s[1], "flop_type": amounts.flop_type}
    return given | {"limit_name": None, "limit_per_s": nan, "limit_share": nan}


def nearest_limit(amounts: Amounts, time_us: float, cache: str, limits: Limits | None) -> Row:
    """The columns for the limit of which a run reaches the largest share."""
    if limits is None:
        return {"limit_name": NOT_MEASURED}
    needs = []
    if amounts.bytes_moved is not None:
        needs.append((amounts.bytes_moved, *limits.for_data(amounts.data_bytes, cache)))
    if amounts.flops is not None and amounts.flop_type in limits.flops_per_s:
        needs.append((amounts.flops, amounts.flop_type, limits.flops_per_s[amounts.flop_type]))
    shares: list[Row] = [
        {"limit_name": name, "limit_per_s": per_s, "limit_share": amount / per_s / time_us * 1e6}
        for amount, name, per_s in needs
    ]
    return max(shares, key=lambda columns: columns["limit_share"], default={})


def _rate_text(per_s: float, unit: str) -> str:
    prefix, scale = ("T", 1e12) if per_s >= 0.9995e12 else ("G", 1e9)
    return f"{float(f'{per_s / scale:.3g}'):g} {prefix}{unit}/s"


def _share_text(row: Mapping[str, Any]) -> str:
    name, share = row["limit_name"], row["limit_share"]
    if name in MEASURED_FLOP_TYPES:
        unit, what, excess = "FLOP", f"{name} limit, without matrix cores", "it uses those, or flops is too high"
    elif name == "cache":
        unit, what, excess = "B", "cache's limit for data of this size", "bytes_moved may be too high"
    else:
        unit, what, excess = "B", "memory's limit", "some stayed in the cache, or bytes_moved is too high"
    reached, limit = (_rate_text(part * row["limit_per_s"], unit) for part in (share, 1))
    text = f"{reached} is {share:.0%} of the {what} ({limit}, measured on {row['device']})"
    if share > PLAUSIBLE_SHARE:
        return f"{text}, so {excess}"
    if row["timer"] != "gated events":
        return f"{text}, though the time includes the host's cost"
    if row["time_us"] < SHORT_US:
        return f"{text}, though much of so short a launch is its start and end"
    return text


def limit_sentence(row: Mapping[str, Any]) -> str:
    """How near a row is to which of its device's limits, or why that is unknown.

    It is empty for a row that is not `ok`, or whose job gave neither `bytes_moved` nor `flops`.

    Args:
        row: One result, as from `measure` or `best`.

    Example:
        >>> sentence = tk.limit_sentence(tk.measure(tk.reduction(1000)))
    """
    amounts = [(plain(row.get(column)), unit) for column, unit in (("bytes_per_s", "B"), ("flops_per_s", "FLOP"))]
    reached = " and ".join(_rate_text(per_s, unit) for per_s, unit in amounts if isinstance(per_s, float))
    if "limit_share" not in row or not reached or row["status"] != "ok":
        return ""
    if row["backend"] == "emulator":
        return "An emulated time is no share of a GPU's limit."
    if plain(row["limit_name"]) == NOT_MEASURED:
        return f"{reached}, but the limits of {row['device']} could not be measured: tk.limits() says why."
    parts = [reached if plain(row["limit_share"]) is None else _share_text(row)]
    if (flop_type := plain(row["flop_type"])) not in (None, *MEASURED_FLOP_TYPES):
        parts.append(f"the limit for {flop_type} operations is not measured")
    return "; ".join(parts) + "."
