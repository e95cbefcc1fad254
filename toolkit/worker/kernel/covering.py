"""With no reference, what the covering launch gives stands in for one."""

import hashlib
from collections import deque
from typing import NamedTuple

from ...runtime.backend import Backend
from ..data.comparison import parts_for
from ..data.layout import Layout
from ..data.values import Scratch
from ..measuring.trial import Wanted
from .trial import KernelTrial


class Answer(NamedTuple):
    """What some covering launch gave."""

    label: str
    layouts: dict[str, Layout]
    wanted: dict[str, Wanted]
    rule: object  # the tolerances that `wanted` was made with


def results_of(covering: KernelTrial, trial: KernelTrial) -> tuple[list[str], list[str]]:
    """The arrays that hold results, given that `covering` has just run; and the others that should be the same.

    A `Scratch` may be work space whose contents follow the grid, so it counts only if nothing else was written.
    """
    outputs = [path for path in covering.mutable if path in covering.setup.outputs]
    scratch = [path for path in covering.mutable if isinstance(covering.buffers[path], Scratch) and path not in outputs]
    given = [path for path in covering.mutable if path not in (*outputs, *scratch)]
    for path in (*outputs, *given):
        if covering.buffers[path].layout != trial.buffers[path].layout:
            raise ValueError(f"{path}'s shape depends on the grid: make it a tk.Scratch, or give expect=")
    changed = covering.changed(set(given))
    results = [*outputs, *(path for path in given if path in changed)]
    results = results or [path for path in scratch if covering.buffers[path].layout == trial.buffers[path].layout]
    return results, [path for path in given if path not in changed]


class CoveringAnswers:
    """The latest answers of covering launches, so that those which agree get one label."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._recent: deque[Answer] = deque(maxlen=3)

    def clear(self) -> None:
        self._recent.clear()

    def __contains__(self, label: str) -> bool:
        return any(known.label == label for known in self._recent)

    def _new_answer(self, covering: KernelTrial, layouts: dict[str, Layout], rule: object) -> Answer:
        digest, wanted = hashlib.sha256(), {}
        for path, layout in layouts.items():
            data = covering.arrays[path].data
            memory = self._backend.to_host(data)
            digest.update(memory.data)
            allow_nan = path in covering.setup.nan_inputs
            parts = tuple(
                part._replace(tolerance=part.tolerance._replace(allow_nan=allow_nan))
                for part in parts_for(memory, layout, *covering.setup.tolerance)
            )
            wanted[path] = Wanted(data, parts)
        return Answer(digest.hexdigest()[:12], layouts, wanted, rule)

    def answer_of(self, covering: KernelTrial, paths: list[str], label: str | None = None) -> Answer:
        """The known answer that `covering`, which has just run, agrees with; or else its own. It may be labelled."""
        layouts = {path: covering.buffers[path].layout for path in paths}
        rule = covering.setup.tolerance, covering.setup.nan_inputs
        for known in reversed(self._recent):
            is_alike = (known.layouts, known.rule) == (layouts, rule) and label in (None, known.label)
            if is_alike and not covering.difference(known.wanted):
                return known
        answer = self._new_answer(covering, layouts, rule)
        self._recent.append(answer._replace(label=label or answer.label))
        return self._recent[-1]
