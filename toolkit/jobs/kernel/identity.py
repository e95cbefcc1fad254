"""Which problem a workload's row is of, and which version of the kernel."""

from collections.abc import Iterable
from typing import Any

from ...results.rows import ID_LETTERS, LAUNCH_KNOBS
from ...worker.data.snapshots import Snapshot, digest_of
from ...worker.data.values import Scratch, leaves
from ...worker.kernel.plan import Plan
from ..knobs import Knobs
from .launches import BLOCK_AXES
from .planner import Planner


def version_id(planner: Planner) -> str:
    """Changes with the source, its options and how results are checked."""
    checks = planner.functions and planner.functions.digest, planner.arguments.tolerance, planner.arguments.outputs
    return digest_of(planner.source.digest, planner.kernels, checks)[:ID_LETTERS]


def _settings_behind(planner: Planner, names: Iterable[str]) -> set[str]:
    """The knobs and the facts of the launch that these values follow, as far as their functions have shown."""
    waiting, seen, settings = list(names), set(), set()
    while waiting:
        name = waiting.pop()
        if name in seen:
            continue
        seen.add(name)
        read = planner.size.names_read if name == "size" else planner.arguments.names_read_for(name)
        if read is None or name in planner.knobs:
            settings.add(name)
        waiting += read or ()
    return settings


def problem_knobs(planner: Planner, config: Knobs, plan: Plan) -> list[str]:
    """Those declared so, and any other that the expected results follow; with none expected, that the data follows."""
    answers = [f"expect {path}" for path in plan.expected]
    data = [path.partition(".")[0] for path, leaf in leaves(plan.arguments) if isinstance(leaf, Snapshot)]
    inferred = _settings_behind(planner, answers or data) - {*LAUNCH_KNOBS, *BLOCK_AXES}

    def is_problem(name: str) -> bool:
        declared = planner.knobs[name].problem if name in planner.knobs else None
        return name in inferred if declared is None else declared

    return list(filter(is_problem, config))


def _described(leaf: Any) -> Any:
    return leaf.sampled_digest if isinstance(leaf, Snapshot) else leaf


def problem_id(planner: Planner, plan: Plan, knobs: list[str]) -> str:
    """The size, and a digest of the data. What follows the tuning or the device, as padding may, is left out."""
    values = {
        **plan.arguments,
        **{f"expect {path}": want.snapshot for path, want in plan.expected.items()},
        "size": plan.config["size"],
    }
    own = {name: value for name, value in values.items() if _settings_behind(planner, [name]) <= set(knobs)}
    data = [_described(leaf) for _, leaf in leaves(own) if not isinstance(leaf, Scratch)]
    size = "x".join(str(side) for _, side in leaves({"size": own.get("size") or ()}))
    return f"{size}:{digest_of(data)[:ID_LETTERS]}".removeprefix(":")
