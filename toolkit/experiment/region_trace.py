"""One traced run, as a table of regions, a call-tree profile or a Perfetto file."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

_NAMES = ("", "task", "wait", "lock held", "worker")


class RegionTrace:
    """`regions` has a row for each region, or for each open region of each sample.

    `dropped` counts the records that a full buffer had no room for. `row` is the traced run's measurement.
    """

    def __init__(
        self, buffer: np.ndarray[Any, Any], ticks_per_us: float, sampled: bool, names: Sequence[str], row: pd.Series
    ) -> None:
        counts, capacity = buffer[:, 0, 0].astype(np.int64), buffer.shape[1] - 1
        kept = np.arange(capacity) < counts[:, None]
        self.row, self.sampled, self.dropped = row, sampled, int(counts.sum() - kept.sum())
        starts, packed = buffer[:, 1:][kept].T
        table = pd.DataFrame(
            {
                "worker": np.nonzero(kept)[0],
                "code": (packed & 0xFFFFFF).astype(np.int64),
                "start_us": (starts - starts.min(initial=2**64 - 1)) / ticks_per_us,
                "duration_us": (packed >> 24) / ticks_per_us,
            }
        )
        if sampled:  # a sample in a region is one in each region around it
            table = pd.concat(table.assign(code=table["code"] // 16**up) for up in range(6)).query("code > 0")
        known = [*_NAMES, *names, *(f"region {number}" for number in range(len(_NAMES) + len(names), 16))]
        paths = {code: [known[int(digit, 16)] for digit in f"{code:x}"] for code in table["code"].unique()}
        self.regions = table.assign(
            region=table["code"].map({code: path[-1] for code, path in paths.items()}),
            path=table["code"].map({code: " > ".join(path) for code, path in paths.items()}),
            depth=table["code"].map({code: len(path) - 1 for code, path in paths.items()}),
        ).sort_values(["worker", "start_us", "depth"], ignore_index=True)

    def __repr__(self) -> str:
        how = "emulated" if self.row["backend"] == "emulator" else "measured"
        kind = "samples" if self.sampled else "regions"
        return f"{len(self.regions)} {kind}, {how} on {self.row['device']}; a full buffer dropped {self.dropped}"

    def profile(self) -> pd.DataFrame:
        """A row for each call path, over all workers. Times include children; with samples they are estimates."""
        times = self.regions.groupby(["code", "path", "depth"])["duration_us"]
        table = times.agg(count="count", sum_us="sum", mean_us="mean", min_us="min", max_us="max").reset_index()
        children_us = table["code"].map(table.groupby(table["code"] // 16)["sum_us"].sum()).fillna(0)
        table["percent_self"] = (100 * (1 - children_us / table["sum_us"])).clip(lower=0)
        table = table.sort_values("code", key=lambda codes: codes.map("{:x}".format), ignore_index=True)
        return table.drop(columns="code")

    def save_perfetto(self, path: str | os.PathLike[str]) -> None:
        """Write a Perfetto trace, with a track for each worker."""
        from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent

        trace = Trace()
        trace.packet.add(track_descriptor={"uuid": 1, "name": repr(self)})

        def event(worker: int, time_us: float, **what: Any) -> None:
            what["track_uuid"] = worker + 2
            trace.packet.add(timestamp=round(time_us * 1000), trusted_packet_sequence_id=1, track_event=what)

        for worker, regions in self.regions.groupby("worker"):
            trace.packet.add(track_descriptor={"uuid": worker + 2, "parent_uuid": 1, "name": f"worker {worker}"})
            open_regions: list[tuple[int, float]] = []
            columns = regions[["region", "depth", "start_us", "duration_us"]].itertuples(index=False)
            for name, depth, start_us, duration_us in [*columns, (None, 0, np.inf, 0)]:
                # A host's timer fires a little unevenly, so a sample ends at the next one at the latest.
                while open_regions and (open_regions[-1][0] >= depth or open_regions[-1][1] < start_us):
                    event(worker, min(open_regions.pop()[1], start_us), type=TrackEvent.TYPE_SLICE_END)
                if name is not None:
                    event(worker, start_us, type=TrackEvent.TYPE_SLICE_BEGIN, name=name)
                    open_regions.append((depth, start_us + duration_us))
        Path(path).write_bytes(trace.SerializeToString())
