"""What a sweep of the scheduler shows: its limits, its best setting, and why."""

from math import inf

import pandas as pd

from ...geometry.hipthreads import DEFAULT_VCORES_PER_WGP, VARIABLE, hipthreads_vcores
from ...results.ranking import best
from ...results.rows import IMITATED_WAVE_MODES, device_of

_CLOSE = 1.05  # a time within this multiple of the best is as good
_CLEAR_GAIN = 1.15  # what stealing must gain before the queue is blamed


def vcore_limits(table: pd.DataFrame) -> dict[str, int]:
    """The values of `vcores_per_wgp` to mark on a sweep of the scheduler, by label, as `curve`'s `marks` takes them.

    They are hipThreads' `default`, and where occupancy is known, the `residency limit` and the `clamped ceiling`.

    Args:
        table: A sweep of `scheduler` or `task_scheduler` on one device.

    Example:
        >>> tk.vcore_limits(tk.recorded("scheduler-saxpy", "H100"))
        {'default': 16, 'residency limit': 32, 'clamped ceiling': 16}
    """
    device = device_of(table)
    limits = {"default": DEFAULT_VCORES_PER_WGP}
    imitated = table["wave_mode"].isin(IMITATED_WAVE_MODES)
    per_cu = table.loc[~imitated, "resident_blocks_per_cu"].min()
    if per_cu > 0:
        resident = int(per_cu * device.count() // device.count(wgps=True))
        most = hipthreads_vcores(device, "clamped", max_blocks_per_multiprocessor=resident, env={VARIABLE: "8192"})
        limits |= {"residency limit": resident, "clamped ceiling": most.vcores // device.count(wgps=True)}
    return limits


def _native_rows(table: pd.DataFrame, queue: str) -> pd.DataFrame:
    """The good rows of one design of queue, at the device's own wave size."""
    return table[(table["QUEUE"] == queue) & (table["wave_mode"] == "native") & (table["status"] == "ok")]


def _why_no_best(table: pd.DataFrame) -> str | None:
    """Why a sweep names no best value for hipThreads' own queue, if it names none."""
    if (table["backend"] == "emulator").all():
        return "These times are emulated, so they name no best value."
    if _native_rows(table, "shared").empty:
        return "No row is ok with hipThreads' own queue at the native wave size: sweep with QUEUE='shared'."
    return None


def vcore_advice(table: pd.DataFrame) -> str:
    """The best vcoresPerWgp in a sweep of the scheduler, as a setting only where it is safe for the real library.

    Only the shared queue, which is hipThreads' own, at the native wave size counts. A setting must also have been
    measured just now on an AMD GPU, at or below the clamped rule's ceiling.

    Args:
        table: A sweep of `scheduler` or `task_scheduler` over `vcores_per_wgp`, on one device.
    """
    if reason := _why_no_best(table):
        return reason
    faithful = _native_rows(table, "shared")
    limits = vcore_limits(table)
    ceiling = limits.get("clamped ceiling", 0)
    safe = faithful[faithful["vcores_per_wgp"] <= ceiling]
    is_live_amd = (table["backend"] == "rocm").all() and "recorded" not in table
    if is_live_amd and len(safe):
        row = best(safe)
        value = row["vcores_per_wgp"]
        return (
            f"export {VARIABLE}={value}  # or build with -DHIPTHREADS_DEFAULT_VCORES_PER_WGP={value}; measured on "
            f"{row['device']} with the shared queue, up to the clamped ceiling of {ceiling}"
        )
    row = best(faithful)
    most = int(min(row["vcores_per_wgp"], limits.get("residency limit", row["vcores_per_wgp"])))
    steps = sorted({most, *(2**power for power in range(most.bit_length()))})
    return (
        f"The model's optimum on {row['device']} is {row['vcores_per_wgp']} vcores per WGP, with the shared queue.\n"
        "That is no setting for hipThreads, which can hang where the model does not. To confirm it:\n"
        "    app = tk.Program(['./your_app'])\n"
        f"    tk.sweep(app, {VARIABLE}={steps}, timeout=30)"
    )


def _why(table: pd.DataFrame, fastest: pd.Series, enough: int) -> str:
    stealing = _native_rows(table, "stealing")
    if stealing.empty:
        return "To see whether the queue is the limit, sweep QUEUE='stealing' too."
    rival = best(stealing)
    gain = fastest["time_us"] / rival["time_us"]
    if gain >= _CLEAR_GAIN:
        cause = "The one queue is the limit"
    elif enough >= vcore_limits(table).get("residency limit", inf):
        cause = "It gains until no more vcores fit"
    elif enough == _native_rows(table, "shared")["vcores_per_wgp"].max():
        cause = "It still gains at the most tried"
    else:
        cause = "The tasks' own work is the limit"
    return f"{cause}: stealing's best, at {rival['vcores_per_wgp']}, is {gain:.2f} times that rate."


def findings(table: pd.DataFrame) -> str:
    """The best vcoresPerWgp for hipThreads' own queue, how few would do, what the default loses, and why."""
    if reason := _why_no_best(table):
        return reason
    shared = _native_rows(table, "shared")
    fastest = best(shared)
    slowdowns = shared.groupby("vcores_per_wgp")["time_us"].min() / fastest["time_us"]
    enough = int(slowdowns[slowdowns <= _CLOSE].index.min())
    sentences = [
        f"The shared queue is best at vcoresPerWgp {fastest['vcores_per_wgp']} ({fastest['blocks']:,} blocks): "
        f"{fastest['items_per_s'] / 1e6:,.4g} million tasks a second."
    ]
    limits = vcore_limits(table)
    if fastest["vcores_per_wgp"] > limits.get("residency limit", inf):
        sentences.append(f"Only {limits['residency limit']} fit at once, and with more the real library can hang.")
    if enough < fastest["vcores_per_wgp"]:
        sentences.append(f"The fewest within {_CLOSE - 1:.0%} of the best is {enough}.")
    default = limits["default"]
    if default in slowdowns and default != fastest["vcores_per_wgp"]:
        sentences.append(f"The default of {default} takes {slowdowns[default]:.2f} times as long.")
    return "\n".join([*sentences, _why(table, fastest, enough)])
