"""Which problem a row of a workload or a function is of."""

from collections.abc import Iterable
from typing import Any

from ..results.rows import BLOCK_AXES, ID_LETTERS, LAUNCH_KNOBS, Knobs
from ..worker.data.snapshots import Snapshot, digest_of
from ..worker.data.values import Scratch, leaves
from ..worker.measuring.setup import Setup
from .inputs import Inputs


def _settings_behind(inputs: Inputs, names: Iterable[str]) -> set[str]:
    """The knobs and the facts of the launch that these values follow, as far as their functions have shown."""
    waiting, seen, settings = list(names), set(), set()
    while waiting:
        name = waiting.pop()
        if name in seen:
            continue
        seen.add(name)
        read = inputs.size.names_read if name == "size" else inputs.arguments.names_read_for(name)
        if read is None or name in inputs.knobs:
            settings.add(name)
        waiting += read or ()
    return settings


def problem_knobs(inputs: Inputs, config: Knobs, setup: Setup) -> list[str]:
    """Those declared so, and any other that the expected results follow; with none expected, that the data follows."""
    answers = [f"expect {path}" for path in setup.expected]
    data = [path.partition(".")[0] for path, leaf in leaves(setup.arguments) if isinstance(leaf, Snapshot)]
    inferred = _settings_behind(inputs, answers or data) - {*LAUNCH_KNOBS, *BLOCK_AXES}

    def is_problem(name: str) -> bool:
        declared = inputs.knobs[name].problem if name in inputs.knobs else None
        return name in inferred if declared is None else declared

    return list(filter(is_problem, config))


def _described(leaf: Any) -> Any:
    return leaf.sampled_digest if isinstance(leaf, Snapshot) else leaf


def problem_id(inputs: Inputs, setup: Setup, knobs: list[str]) -> str:
    """The size, and a digest of the data. What follows the tuning or the device, as padding may, is left out."""
    values = {
        **setup.arguments,
        **{f"expect {path}": want.snapshot for path, want in setup.expected.items()},
        "size": setup.config["size"],
    }
    own = {name: value for name, value in values.items() if _settings_behind(inputs, [name]) <= set(knobs)}
    data = [_described(leaf) for _, leaf in leaves(own) if not isinstance(leaf, Scratch)]
    size = "x".join(str(side) for _, side in leaves({"size": own.get("size") or ()}))
    return f"{size}:{digest_of(data)[:ID_LETTERS]}".removeprefix(":")
