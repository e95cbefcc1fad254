"""One OpenMP target region while its grid is being chosen, and the steps that the rule sets share."""

from collections.abc import Mapping
from dataclasses import dataclass

from .device import DeviceSpec
from .validate import ceil_div

# Stands for "as many blocks as the limit allows". The runtime's block counts are 32-bit.
UNBOUNDED = 2**32 - 1
_SWITCH_WORDS = {"true": 1, "yes": 1, "on": 1, "false": 0, "no": 0, "off": 0}


@dataclass(slots=True)
class TargetRegion:
    """The inputs of a rule set, with the block size so far in `threads` and the reasons in `steps`."""

    device: DeviceSpec
    cus: int
    mode: str
    trip_count: int
    reduction_bytes: int
    num_teams: int
    thread_limit: int
    max_threads: int
    preferred_threads: int
    max_grid_threads: int
    env: Mapping[str, str]
    steps: list[str]
    threads: int = 0
    env_teams: int = 0
    env_threads: int = 0

    def variable(self, name: str, default: int, least: int | None = 0) -> int:
        """An integer or on/off variable of the runtime."""
        text = self.env.get(name)
        if text is None or text == "":
            return default
        word = str(text).strip().lower()
        try:
            value = _SWITCH_WORDS[word] if word in _SWITCH_WORDS else int(word)
        except ValueError:
            raise ValueError(f"{name}={text!r} must be an integer; its default is {default}") from None
        if least is not None and value < least:
            raise ValueError(f"{name}={text!r} must be at least {least}")
        self.steps.append(f"{name} is {value}")
        return max(value, 0)

    def min_threads(self) -> int:
        return self.variable("LIBOMPTARGET_MIN_THREADS_FOR_LOW_TRIP_COUNT", 32, least=1)

    def default_blocks(self) -> int:
        if self.device.vendor == "nvidia":
            return 3200
        return self.cus * self.variable("LIBOMPTARGET_AMDGPU_TEAMS_PER_CU", 4, least=1)

    def waves(self) -> int:
        return ceil_div(self.threads, self.device.wave_size)

    def covering(self) -> int:
        """Blocks that give each iteration a thread; 1 when the trip count is unknown."""
        return ceil_div(self.trip_count, self.threads) or 1

    def with_work(self) -> int:
        """Blocks that would each have an iteration to run."""
        if not self.trip_count:
            return UNBOUNDED
        return self.covering() if self.mode == "spmd" else self.trip_count

    def hardware_limit(self, threads: int) -> int:
        return self.max_grid_threads // threads if self.device.vendor == "amd" else 2**31 - 1

    def limit(self, threads: int) -> int:
        return min(self.hardware_limit(threads), self.env_teams or UNBOUNDED)

    def choose(self, blocks: int, why: str) -> int:
        """`blocks`, with the reason noted in `steps`."""
        self.steps.append(f"{blocks} blocks: {why}")
        return blocks

    def cap(self, blocks: int, most: int, why: str) -> int:
        return blocks if blocks <= most else self.choose(most, f"capped by {why}")

    def limited(self, blocks: int) -> int:
        """`blocks`, capped by the hardware and by `OMP_NUM_TEAMS`."""
        most = self.limit(self.threads)
        return self.cap(blocks, most, "OMP_NUM_TEAMS" if most == self.env_teams else "the hardware's grid limit")

    def resize(self, threads: int, why: str) -> None:
        if threads != self.threads:
            self.threads = threads
            self.steps.append(f"{threads} threads: {why}")

    def start(self) -> None:
        """The first block size."""
        if not self.thread_limit:
            wanted, why = self.preferred_threads, "the kernel's preferred size"
        elif self.mode == "generic":
            wanted, why = (self.thread_limit + self.device.wave_size, "thread_limit and a wave for the main thread")
        else:
            wanted, why = self.thread_limit, "thread_limit"
        self.resize(wanted, why)
        if wanted > self.max_threads:
            self.resize(self.max_threads, "the kernel's largest size")
        if 0 < self.env_threads < self.threads:
            self.resize(self.env_threads, "OMP_TEAMS_THREAD_LIMIT")

    def spread(self) -> None:
        """Narrow the blocks of a loop too short to fill the default number of them."""
        default = self.default_blocks()
        is_short = 0 < self.trip_count < default * self.threads
        if self.thread_limit or not is_short:
            return
        narrowed = min(self.min_threads(), self.threads)
        if self.trip_count >= default * narrowed:
            needed = ceil_div(self.trip_count, default)
            next_power_of_two = 1 << (needed - 1).bit_length()
            narrowed = min(self.threads, next_power_of_two)
        self.resize(narrowed, f"the loop is too short for {default} full blocks")

    def is_low_trip_loop(self, threshold: int) -> bool:
        by_thread = self.mode in ("spmd", "no-loop", "big-jump-loop")
        size_is_requested = self.thread_limit or self.env_threads
        return by_thread and 0 < self.trip_count <= threshold and not size_is_requested

    def halve(self, threshold: int) -> None:
        """Narrow the blocks of a loop whose trip count is at most `threshold`."""
        threads, least = self.threads, self.min_threads()
        while threads > least:
            threads //= 2
        if self.reduction_bytes:
            threads = 1 << (threads.bit_length() - 1)
        self.resize(threads, f"halved, since {self.trip_count} iterations is a low trip count (up to {threshold})")

    def wanted(self) -> int:
        return self.choose(self.with_work(), "as many as have work") if self.trip_count else UNBOUNDED

    def reuse(self, blocks: int, default: int) -> int:
        """At most `default` blocks, each of which loops, unless the environment turns that off."""
        if self.variable("LIBOMPTARGET_REUSE_BLOCKS_FOR_HIGH_TRIP_COUNT", 1) and blocks > default:
            return self.choose(default, f"the default number ({default / self.cus:.3g} per CU), each reused")
        return blocks

    def trade(self, blocks: int) -> int:
        """Swap threads for blocks, since a generic-SPMD block runs only one iteration at a time."""
        threads = self.threads
        while threads > self.device.wave_size and 2 * blocks <= min(self.trip_count, self.limit(threads // 2)):
            threads, blocks = threads // 2, blocks * 2
        self.resize(threads, f"traded for more blocks, now {blocks}")
        return blocks
