"""The ways in which a launch wastes the GPU. Their advice is one plan: a block size, a kernel, and then a grid."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ...geometry.device import DeviceSpec
from ...geometry.occupancy import Occupancy, occupancy, suggest_block_size, with_one_more_block
from ...geometry.targets import MAX_BLOCK_SIZE, agpr_file, has_occupancy_rules
from ...geometry.validate import ceil_div
from ...results.rows import Row
from .figures import Figures, as_register_keywords

# Below these, a figure is worth a finding.
LOW_OCCUPANCY, POOR_ROUNDS = 0.5, 0.85
_MORE_WORK = "give each launch more work, or run launches side by side"

# The kernels of libraries that choose their own blocks, and what is left for their user to do.
_LIBRARIES = {
    r"(void )?(nccl|rccl|msccl)\w*Kernel": (
        "a collective runs a block for each channel, and its time includes waiting for other GPUs: "
        "if it is short of bandwidth, raise NCCL_MIN_NCHANNELS"
    ),
    r"(Custom_)?Cijk_|nvjet_|igemm_|miopen|(void )?(cutlass(::Kernel2?<cutlass)?_\d|cudnn::|sm\d+_xmma_)"
    r"|(volta|turing|ampere)_\w*(gemm|cudnn)": (
        "a library chose this kernel, which runs a block for each tile: try larger or batched shapes, "
        "or have the library tune its choice"
    ),
}


class Finding(NamedTuple):
    """One way in which a launch wastes the GPU, and what to try."""

    problem: str
    fix: str  # empty where another finding's fix covers it, or would be undone by it


@dataclass
class Case:
    """A kernel's usual launch and its modelled occupancy, which is all that a check looks at."""

    launch: Row  # only the values that are known
    device: DeviceSpec
    figures: Figures

    @property
    def name(self) -> str:
        return self.launch.get("kernel", "")

    @property
    def threads(self) -> int:
        """Per block."""
        return self.launch["block_size"]

    @property
    def blocks(self) -> int | None:
        return self.launch.get("blocks")

    @property
    def cus(self) -> int:
        return self.device.count()

    @property
    def cu(self) -> str:
        """The vendor's word for one."""
        return "SM" if self.device.vendor == "nvidia" else "CU"

    @property
    def is_exact(self) -> bool:
        return not self.figures.doubts

    def held_by(self, found: Occupancy) -> int:
        """The blocks that the whole device holds at once."""
        return int(found.blocks_per_cu * self.cus)

    @cached_property
    def iterations_per_block(self) -> int | None:
        """What one block of an OpenMP loop takes on at a time, if the loop's length is known."""
        if not self.launch.get("trip_count") or self.launch.get("mode") in (None, "bare"):
            return None
        return 1 if self.launch["mode"].startswith("generic") else self.threads

    @cached_property
    def blocks_with_work(self) -> int | None:
        return self.iterations_per_block and ceil_div(self.launch["trip_count"], self.iterations_per_block)

    @property
    def misses_iterations(self) -> bool:
        is_known = self.blocks is not None and self.blocks_with_work is not None
        return is_known and self.launch["mode"] == "no-loop" and self.launch["blocks"] < (self.blocks_with_work or 0)

    @property
    def leaves_cus_idle(self) -> bool:
        return self.blocks is not None and self.blocks < self.cus

    @property
    def library_advice(self) -> str | None:
        """For a kernel that its user can neither edit nor launch in another way."""
        return next((advice for pattern, advice in _LIBRARIES.items() if re.match(pattern, self.name)), None)

    @property
    def has_spare_work(self) -> bool:
        """Whether an OpenMP loop is known to have iterations for a block on every CU."""
        return (self.blocks_with_work or 0) >= self.cus

    @cached_property
    def has_low_occupancy(self) -> bool:
        found = self.figures.found
        if found is None:
            return False
        halved_by_barriers = found.fraction == LOW_OCCUPANCY and "barriers" in found.limiters
        return found.fraction < LOW_OCCUPANCY or halved_by_barriers

    @property
    def uses_scratch(self) -> bool:
        return bool(self.launch.get("spills") or self.launch.get("scratch_bytes"))

    def occupancy_at(self, threads: int) -> Occupancy:
        return occupancy(self.device, threads, **self.figures.resources)


class _Plan(NamedTuple):
    """What the advice changes, so that each later piece can start from there."""

    threads: int
    resized_for: str  # "CUs", "spills", "occupancy" or "waves"; empty if the size stays
    lifts_register_cap: bool
    after: Occupancy | None  # None if it cannot be told


def _register_cap(case: Case, threads: int) -> int:
    """The most registers that the compiler can give a kernel that must launch with this many threads."""
    device, wave_size = case.device, case.figures.wave_size
    for count in range(512 if agpr_file(device.arch) == "shared file" else 256, 0, -8):
        registers = as_register_keywords(min(count, 255) if device.vendor == "nvidia" else count, device.arch)
        if occupancy(device, threads, wave_size=wave_size, **registers).blocks_per_unit:
            return count
    return 0


def _size_that_stops_spills(case: Case) -> int | None:
    """A block size whose launch bounds would allow more registers, if a lack of them may be why there is scratch."""
    if not case.uses_scratch or not has_occupancy_rules(case.device.arch):
        return None
    # AMD's compiler assumes the largest block unless it is told otherwise. NVIDIA's assumes nothing.
    assumed = MAX_BLOCK_SIZE if case.device.vendor == "amd" else case.threads
    cap = _register_cap(case, min(max(case.launch.get("max_threads", assumed), case.threads), MAX_BLOCK_SIZE))
    registers = case.figures.registers
    has_room = registers.most is not None and registers.most < cap - 8 and not case.launch.get("spills")
    if has_room or registers.least > cap:
        return None
    sizes = (_in_whole_waves(case), 512, 256)
    return next((size for size in sizes if size <= sizes[0] and _register_cap(case, size) > cap), None)


def _in_whole_waves(case: Case) -> int:
    return ceil_div(case.threads, case.figures.wave_size) * case.figures.wave_size


def _size_that_reaches_every_cu(case: Case) -> int | None:
    works_by_block = case.iterations_per_block == 1
    if not case.leaves_cus_idle or case.has_spare_work or case.misses_iterations or works_by_block:
        return None
    threads_per_cu = case.launch["blocks"] * case.threads // case.cus
    return threads_per_cu // case.figures.wave_size * case.figures.wave_size


def _size_that_raises_occupancy(case: Case) -> int | None:
    # A kernel's LDS may well grow with its block, so another size promises nothing there.
    if not case.has_low_occupancy or case.leaves_cus_idle or case.launch.get("shared_bytes"):
        return None
    size = suggest_block_size(case.device, **case.figures.resources)
    reaches_every_cu = case.blocks is None or case.blocks * case.threads >= size * case.cus
    is_better = case.occupancy_at(size).fraction > case.occupancy_at(_in_whole_waves(case)).fraction
    return size if reaches_every_cu and is_better else None


def _plan(case: Case) -> _Plan:
    for_spills = _size_that_stops_spills(case)
    sizes = {
        "CUs": _size_that_reaches_every_cu(case),
        "spills": for_spills if for_spills and for_spills < case.threads else None,
        "occupancy": None if for_spills else _size_that_raises_occupancy(case),
        "waves": _in_whole_waves(case) if case.threads % case.figures.wave_size else None,
    }
    reason, threads = next(((reason, size) for reason, size in sizes.items() if size), ("", case.threads))
    threads = min(threads, for_spills or threads)
    after = None
    if case.figures.found and not for_spills:
        after = case.occupancy_at(threads)
        if case.has_low_occupancy and reason in ("", "waves"):
            after = with_one_more_block(after) or after
    return _Plan(threads, reason, for_spills is not None, after)


def _uncovered_loop(case: Case, plan: _Plan) -> Finding | None:
    if not case.misses_iterations:
        return None
    threads, iterations = case.launch["blocks"] * case.threads, case.launch["trip_count"]
    return Finding(
        f"its {threads} threads do not cover the loop's {iterations} iterations, and a no-loop kernel skips the rest",
        f"launch at least {ceil_div(iterations, plan.threads)} blocks, by raising or removing num_teams, "
        "or compile it with its loop",
    )


def _idle_cus(case: Case, plan: _Plan) -> Finding | None:
    if not case.leaves_cus_idle:
        return None
    fix = f"{_MORE_WORK}, to reach {case.cus} blocks"
    if case.misses_iterations:
        fix = ""
    elif case.has_spare_work:
        fix = f"launch at least {case.cus} blocks, with num_teams: the loop has the work for them"
    elif plan.resized_for == "CUs":
        fix = f"use blocks of {plan.threads} threads, to reach {case.cus} blocks if the grid grows to match"
    idle = case.cus - case.launch["blocks"]
    return Finding(f"{idle} of {case.cus} {case.cu}s {'gets' if idle == 1 else 'get'} no block", fix)


def _spills(case: Case, plan: _Plan) -> Finding | None:
    if not case.uses_scratch:
        return None
    spills = case.launch.get("spills")
    if spills:
        problem = "1 register spills" if spills == 1 else f"{spills} registers spill"
    else:
        problem = f"{case.launch['scratch_bytes']} bytes of scratch a lane, perhaps spills"
    if not plan.lifts_register_cap:
        others = "" if spills else ", and look for arrays indexed at run time or calls that are not inlined"
        return Finding(problem, f"keep fewer values live{others}")
    is_openmp = "mode" in case.launch or case.name.startswith("__omp_offloading")
    bounds = f"{'thread_limit' if is_openmp else '__launch_bounds__'}({plan.threads})"
    resize = f"use blocks of {plan.threads} threads and " if plan.resized_for == "spills" else ""
    return Finding(problem, f"{resize}compile with {bounds}, which allows more registers")


def _partial_wave(case: Case, plan: _Plan) -> Finding | None:
    wave_size = case.figures.wave_size
    if case.threads % wave_size == 0:
        return None
    subject = "1 thread is not a whole wave" if case.threads == 1 else f"{case.threads} threads are not whole waves"
    fix = f"use blocks of {plan.threads} threads" if plan.resized_for == "waves" else ""
    return Finding(f"{subject} of {wave_size}", fix)


def _cut(case: Case, plan: _Plan) -> str:
    """What to take out of the kernel, in words that claim no more than the trace shows."""
    step = case.occupancy_at(plan.threads).next_step
    if not case.figures.is_split_known:
        step = re.sub(r"\b[VA]GPRs", "registers", step)
    return step if case.is_exact else step.replace(" gives ", " gives at most ").partition(", up from")[0]


def _low_occupancy(case: Case, plan: _Plan) -> Finding | None:
    found = case.figures.found
    if not found or not case.has_low_occupancy:
        return None
    bound = "" if case.is_exact else "at most "
    problem = f"occupancy is {bound}{percent(found.fraction)}, limited by {' and '.join(found.limiters)}"
    if plan.after and plan.resized_for == "occupancy":
        return Finding(problem, f"use blocks of {plan.threads} threads, for {bound}{percent(plan.after.fraction)}")
    # More registers are the opposite cure, and room for more blocks is no use to a grid that lacks them.
    if plan.after is None or (case.leaves_cus_idle and not case.misses_iterations):
        return Finding(problem, "")
    fix = _cut(case, plan)
    fits_already = case.blocks is not None and case.blocks <= case.held_by(found)
    if fits_already and not case.misses_iterations and not _has_small_grid(case):
        fix += f", which helps only with a larger grid, of up to {case.held_by(plan.after)} blocks"
    return Finding(problem, fix)


def _is_poorly_filled(blocks: int, held: int) -> bool:
    return blocks > held and blocks / (ceil_div(blocks, held) * held) < POOR_ROUNDS


def _thin_last_round(case: Case, plan: _Plan) -> Finding | None:
    found, blocks = case.figures.found, case.blocks
    if not (found and blocks and case.is_exact and _is_poorly_filled(blocks, case.held_by(found))):
        return None
    problem = f"the last round has {blocks % case.held_by(found)} of {case.held_by(found)} blocks"
    if case.misses_iterations:
        return Finding(problem, "")
    if plan.after is None:
        return Finding(problem, "then trace it again, and launch whole rounds")
    held = case.held_by(plan.after)
    if plan.resized_for == "occupancy":
        blocks = ceil_div(blocks * case.threads, plan.threads)
    if not _is_poorly_filled(blocks, held):
        return Finding(problem, "")
    then = "" if plan.after == found else "then "
    return Finding(problem, f"{then}launch {blocks // held * held} blocks, with a grid-stride loop")


def _has_small_grid(case: Case) -> bool:
    found, blocks = case.figures.found, case.blocks
    if not found or not blocks or case.leaves_cus_idle or case.misses_iterations:
        return False
    is_small_for_any_kernel = blocks * case.threads < 256 * case.cus
    return blocks < LOW_OCCUPANCY * case.held_by(found) and (case.is_exact or is_small_for_any_kernel)


def _small_grid(case: Case, plan: _Plan) -> Finding | None:
    if not _has_small_grid(case):
        return None
    per_cu = f"{case.launch['blocks'] / case.cus:.2g}"
    problem = f"the grid has only {per_cu} block{'' if per_cu == '1' else 's'} per {case.cu}"
    if case.blocks_with_work is not None and case.blocks_with_work <= case.launch["blocks"]:
        return Finding(problem, _MORE_WORK)
    amount = f"up to {case.held_by(plan.after)}" if plan.after else "more"
    return Finding(problem, f"launch {amount} blocks, if there is work for them")


def percent(fraction: float) -> str:
    return f"{100 * fraction:.3g}%"


# The likeliest gain first.
_CHECKS = (_uncovered_loop, _idle_cus, _spills, _partial_wave, _low_occupancy, _thin_last_round, _small_grid)


def findings_of(case: Case) -> list[Finding]:
    found = case.figures.found
    if found and not found.blocks_per_unit:
        problem = f"it cannot launch on {case.device.name}, for its {' and '.join(found.limiters)}"
        return [Finding(problem, "check that the trace is from this device")]
    plan = _plan(case)
    outcomes = (check(case, plan) for check in _CHECKS)
    findings = [finding for finding in outcomes if finding]
    if advice := case.library_advice:
        return [Finding(each.problem, "" if place else advice) for place, each in enumerate(findings)]
    return findings
