"""With no reference, what the covering launch gives stands in for one."""

import hashlib
from collections import deque
from typing import NamedTuple

from ...runtime.backend import Backend
from ..data.comparison import parts_for, spaced_sample
from ..data.layout import Layout
from ..data.snapshots import Snapshot
from .trial import Trial, Wanted


class _Answer(NamedTuple):
    """What some covering launch gave."""

    label: str
    layouts: dict[str, Layout]
    wanted: dict[str, Wanted]


class CoveringAnswers:
    """The latest answers of covering launches, so that those which agree get one label."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._recent: deque[_Answer] = deque(maxlen=2)

    def clear(self) -> None:
        self._recent.clear()

    def wanted_from(self, covering: Trial, trial: Trial) -> dict[str, Wanted]:
        """What `trial` should leave in its arrays, given that `covering` has just run."""
        wanted = {}
        for path in covering.mutable:
            buffer = covering.buffers[path]
            if not isinstance(buffer, Snapshot) and path not in covering.plan.outputs:
                continue
            if buffer.layout != trial.buffers[path].layout:
                raise ValueError(f"{path}'s shape depends on the grid: make it a tk.Scratch, or give expect=")
            data = covering.arrays[path].data
            sample = self._backend.to_host(spaced_sample(data, buffer.dtype.itemsize))
            parts = parts_for(buffer.dtype, sample, *covering.plan.tolerance)
            allow_nan = path in trial.plan.nan_inputs
            parts = tuple(part._replace(tolerance=part.tolerance._replace(allow_nan=allow_nan)) for part in parts)
            wanted[path] = Wanted(data, parts)
        return wanted

    def label(self, covering: Trial, wanted: dict[str, Wanted]) -> str:
        layouts = {path: covering.buffers[path].layout for path in wanted}
        for known in self._recent:
            if known.layouts == layouts and not covering.difference(known.wanted):
                return known.label
        digest = hashlib.sha256()
        for data, _ in wanted.values():
            digest.update(self._backend.to_host(data).data)
        self._recent.append(_Answer(digest.hexdigest()[:12], layouts, wanted))
        return self._recent[-1].label
