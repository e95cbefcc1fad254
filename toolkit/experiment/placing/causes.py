"""The one cause of a launch's time that its figures support, in a sentence."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ...geometry.occupancy import Occupancy
from .figures import Figures

UNKNOWN = "cannot tell"
AT_LIMIT, NEAR_LIMIT = 0.85, 0.75
LEAST_LOSS = 0.15  # of the CUs or of the time: less is no cause
UNEVEN_FACTOR = 1.5
# Up to the first, few kernels can hide their latency. Up to the second, some can and some cannot.
LOW_OCCUPANCY, MIDDLING_OCCUPANCY = 0.25, 0.5
# The slow paths of sin and its like keep a small array there, and seldom run.
LEAST_SCRATCH_BYTES = 48
# Below these, the launch itself or the watching is much of what was seen.
SHORTEST_SPAN_US, SHORTEST_BLOCK_US = 3, 2
_RESOURCES = {"shared_memory": "LDS", "sgprs": "scalar registers", "blocks": "the number of blocks"}


class Facts(NamedTuple):
    """What is known of a launch, besides where its blocks ran."""

    blocks: int
    unit: str  # CU or WGP
    unit_count: int
    fit: Occupancy | None  # modelled from the compiled kernel, where there are rules for the device
    scratch_bytes: int
    limit: str = ""  # the nearest, such as "memory" or "float32", if the work was given
    limit_share: float = np.nan
    doubt: str = ""  # why the blocks' times may not be those of the kernel itself

    @property
    def capacity(self) -> float:
        """The blocks that the device holds at once."""
        return self.fit.blocks_per_unit * self.unit_count if self.fit else np.inf


class Cause(NamedTuple):
    """A name to test for, and the evidence."""

    name: str
    sentence: str


def _limit(least_share: float, facts: Facts, figures: Figures) -> Cause | None:
    if not facts.limit_share >= least_share:
        return None
    whose = facts.limit if facts.limit.startswith("float") else f"{facts.limit}'s"
    percent = round(100 * facts.limit_share)
    saving = f"more than {100 - percent}% of the time" if percent < 100 else "much"
    evidence = f"it runs at {percent}% of what this GPU can, so no other launch can save {saving}"
    return Cause(f"{facts.limit} limit", f"The {whose} limit: {evidence}.")


def _too_brief(facts: Facts, figures: Figures) -> Cause | None:
    if figures.span_us >= SHORTEST_SPAN_US:
        return None
    evidence = f"all its blocks ran within {figures.span_us:.2g} µs, which is about what any launch costs"
    return Cause(UNKNOWN, f"Too brief to tell: {evidence}.")


def _idle_cus(facts: Facts, figures: Figures) -> Cause | None:
    used = np.count_nonzero(figures.blocks)
    if used > (1 - LEAST_LOSS) * facts.unit_count:
        return None
    evidence = f"only {used} of the {facts.unit_count} got a block"
    return Cause("idle CUs", f"Idle {facts.unit}s: {evidence}, so try more blocks, or smaller ones.")


def _uneven_blocks(facts: Facts, figures: Figures) -> Cause | None:
    """A block also lasts longer on a CU that was given more of them."""
    is_crowded = figures.straggler_blocks > 1.1 * figures.blocks[figures.blocks > 0].mean()
    is_uneven = figures.straggler_us >= UNEVEN_FACTOR * figures.block_us and not is_crowded
    if facts.doubt or figures.lost < LEAST_LOSS or not is_uneven:
        return None
    evidence = f"the last to end ran for {figures.straggler_us:,.1f} µs, and the median for {figures.block_us:,.1f}"
    return Cause("uneven blocks", f"Uneven blocks: {evidence}, so share the work out more evenly, or more finely.")


def _tail(facts: Facts, figures: Figures) -> Cause | None:
    fewest, most = figures.blocks.min(), figures.blocks.max()
    has_rounds = facts.blocks > facts.capacity
    if facts.doubt or figures.lost < LEAST_LOSS or not (has_rounds or fewest < most):
        return None
    falling = f"the waves in flight average {figures.waves.mean() / figures.waves.max():.0%} of their peak"
    if has_rounds:
        rounds = facts.blocks / facts.capacity
        evidence = f"{facts.blocks:,} blocks make {rounds:.3g} rounds of the {facts.capacity:,} that fit"
        remedy = "whole rounds" if facts.blocks % facts.capacity else "one round"
        return Cause("tail", f"A tail: {evidence}, and {falling}, so try {remedy}, or many more.")
    evidence = f"{facts.unit}s got {fewest} to {most} blocks each"
    return Cause("tail", f"A tail: {evidence}, and {falling}, so try a multiple of {facts.unit_count} blocks.")


def _perhaps(evidence: str) -> Cause:
    return Cause(UNKNOWN, f"Cannot tell why: {evidence}, which is enough for some kernels and too few for others.")


def _small_grid(facts: Facts, figures: Figures) -> Cause | None:
    """If the kernel's resources would allow half as many waves again."""
    if facts.fit is None or facts.blocks * 1.5 > facts.capacity:
        return None
    filled = facts.fit.fraction * facts.blocks / facts.capacity
    evidence = f"its {facts.blocks:,} blocks fill {filled:.0%} of the wave slots, where {facts.capacity:,} would fit"
    if filled < LOW_OCCUPANCY:
        return Cause("small grid", f"Probably a small grid: {evidence}.")
    return _perhaps(evidence) if filled <= MIDDLING_OCCUPANCY else None


def _spills(facts: Facts, figures: Figures) -> Cause | None:
    if facts.scratch_bytes < LEAST_SCRATCH_BYTES:
        return None
    evidence = f"each lane keeps {facts.scratch_bytes:,} bytes of registers or arrays in scratch memory"
    return Cause("spills", f"Probably spills: {evidence}.")


def _residency_limit(facts: Facts, figures: Figures) -> Cause | None:
    fit = facts.fit
    if fit is None or fit.fraction > MIDDLING_OCCUPANCY:
        return None
    limiters = " and ".join(_RESOURCES.get(name, name) for name in fit.limiters)
    held = f"a {facts.unit} holds {fit.blocks_per_unit} of these blocks, limited by {limiters}"
    evidence = f"{held}, for {fit.fraction:.0%} occupancy at most"
    if fit.fraction <= LOW_OCCUPANCY:
        return Cause("residency limit", f"Probably a residency limit: {evidence}.")
    return _perhaps(evidence)


def _unknown(facts: Facts, figures: Figures) -> Cause:
    if facts.doubt:
        return Cause(UNKNOWN, f"Cannot tell why: {facts.doubt}.")
    if figures.block_us < SHORTEST_BLOCK_US:
        return Cause(UNKNOWN, f"Cannot tell why: blocks last only {figures.block_us:.2g} µs, so try fewer and longer.")
    return Cause(UNKNOWN, "Cannot tell why: nothing in where or when the blocks ran accounts for much of the time.")


# The surest first.
_SIGNS: tuple[Callable[[Facts, Figures], Cause | None], ...] = (
    *(partial(_limit, AT_LIMIT), _idle_cus, _uneven_blocks, _tail),
    *(partial(_limit, NEAR_LIMIT), _small_grid, _spills, _residency_limit),
)
EMULATED = Cause(UNKNOWN, "Cannot tell why: the emulator's threads say nothing about a GPU's CUs.")


def cause_of(facts: Facts, figures: Figures) -> Cause:
    if brief := _too_brief(facts, figures):
        return brief
    found = [*filter(None, (sign(facts, figures) for sign in _SIGNS)), _unknown(facts, figures)]
    return next((cause for cause in found if cause.name != UNKNOWN), found[0])
