"""What comes before a warm sample, so that it finds the caches as a plain loop of launches leaves them.

Restoring an array moves it and its saved copy through the cache, which changes the next launch's time. Only untimed
launches undo that. They run on what the launch before them wrote, so they are used only where that changes no work.
"""

from collections.abc import Callable, Set
from dataclasses import dataclass, replace
from functools import partial
from statistics import median

from ...runtime.timing.timers import Action, GpuTimer
from .trial import TIMED_POISON, Trial

# Restoring an array this small leaves the cache as it was. Counters and the heads of queues are among them.
SMALL_BYTES = 256 * 1024
# The arrays and their saved copies share the cache in peace up to this share of it. Beyond several times the
# cache, little of what it held is of use.
ROOMY_SHARE, FAR_BEYOND = 0.25, 4
# Refilling the whole cache is under 2% of a kernel that takes a microsecond for each this many bytes of it.
CACHE_BYTES_PER_US = 50_000
BRIEF_LAXITY = 4  # a brief first pass may be that many times further off, as it only picks who is timed again
# Two times from cold caches show the same work if they are this close.
SAME_SHARE, SAME_US = 0.025, 0.25
UNTIMED_LAUNCHES = 2
# A turn of another process can be too brief to notice and still empty the cache. A quick kernel would show that.
QUICK_US = 150
TURN_US = 1000  # a wait this long was for another process

# Takes a number of samples, each after the action.
Take = Callable[[int, Action], list[float]]


@dataclass(frozen=True)
class Preparation:
    """What to do before each sample, and whether that leaves every array as it was at the start."""

    steps: list[Action]
    restores_all: bool
    taken_us: tuple[float, ...] = ()  # samples that were taken after it while it was being chosen

    def __call__(self) -> None:
        for step in self.steps:
            step()


def restoring(trial: Trial, *then: Action) -> Preparation:
    return Preparation([partial(trial.restore, TIMED_POISON), *then], restores_all=True)


class Warmer:
    """Chooses the preparation for a trial that has just run once.

    `before_relaunch` is called before the kernel is first given its own results, which may make it fault or hang.
    With none, it never is given them.
    """

    def __init__(
        self, trial: Trial, first_us: float, timer: GpuTimer, sample: Take, before_relaunch: Action | None
    ) -> None:
        self._first_us, self._is_quick = first_us, first_us < QUICK_US
        self._trial, self._timer, self._sample, self._before_relaunch = trial, timer, sample, before_relaunch
        self._cache_bytes = timer.cache_bytes
        self._all_bytes = self._bytes_of(trial.arrays.keys())
        self._large = {path for path in trial.mutable if self._bytes_of({path}) > SMALL_BYTES}
        self._small = set(trial.mutable) - self._large

    def _bytes_of(self, paths: Set[str]) -> int:
        return sum(self._trial.arrays[path].data.nbytes for path in paths)

    def _restore(self, paths: Set[str]) -> Action:
        return partial(self._trial.restore, TIMED_POISON, paths)

    def _when_emptied(self, steps: list[Action], at_first: bool) -> Action:
        """`steps`, if another process may have had the GPU, and so the cache; and if asked, the first time."""
        is_due = at_first

        def refill() -> None:
            nonlocal is_due
            if is_due or self._is_quick or max(self._timer.waits_us(3), default=0) > TURN_US:
                is_due = False
                for step in steps:
                    step()

        return refill

    def _on_fresh_data(self, updated: Set[str]) -> Preparation:
        """Right for any kernel. A cache in several parts keeps a copy near each CU that reads, so all read."""
        restore = self._restore(self._small | updated)
        fits = self._all_bytes + self._bytes_of(updated) <= 0.75 * self._cache_bytes
        readers = [self._trial.reader(path) for path in updated if fits]
        refill = self._when_emptied([restore, self._trial.run], at_first=False)
        return Preparation([refill, restore, *readers], updated == self._large)

    def _in_a_loop(self, updated: Set[str]) -> Preparation:
        """With no large array to restore, the samples are a loop already."""
        untimed = [self._trial.run, self._restore(self._small)] * UNTIMED_LAUNCHES
        warm = untimed if updated else [self._when_emptied(untimed, at_first=True)]
        return Preparation([self._restore(self._small | updated), *warm], restores_all=False)

    def _does_the_same_work(self, fresh: Preparation, looped: Preparation) -> bool:
        """With the caches flushed after each, only the data can make their times differ."""
        times_us: tuple[list[float], list[float]] = [], []
        for count in (2, 7):
            for each, preparation in zip(times_us, (fresh, looped), strict=True):
                each += self._sample(count, Preparation([preparation, self._timer.flush_caches], False))
            fresh_us, looped_us = map(median, times_us)
            if abs(looped_us - fresh_us) <= SAME_US + SAME_SHARE * fresh_us:
                return True
        return False

    def _if_long(self, is_brief: bool) -> Preparation | None:
        """Restoring alone, for a kernel that gains little from the cache."""
        first_us, restore = self._first_us, restoring(self._trial)
        long_us = self._cache_bytes / CACHE_BYTES_PER_US / (BRIEF_LAXITY if is_brief else 1)
        if first_us < long_us:
            return None
        (sample_us,) = self._sample(1, restore)  # the first launch's time may include loading it
        return replace(restore, taken_us=(sample_us,)) if sample_us > long_us else None

    def preparation(self, is_brief: bool = False) -> Preparation:
        trial = self._trial
        if restore := self._if_long(is_brief):
            return restore
        # An output is overwritten whatever it held, and an array that is left as it was needs no restoring.
        candidates = self._large - set(trial.setup.outputs)
        expected = candidates & trial.setup.expected.keys()
        updated = expected | trial.changed(candidates - expected)
        if self._all_bytes > FAR_BEYOND * self._cache_bytes:
            return Preparation([self._restore(self._small | updated)], updated == self._large)
        is_roomy = self._all_bytes + self._bytes_of(updated) <= ROOMY_SHARE * self._cache_bytes
        fresh, looped = self._on_fresh_data(updated), self._in_a_loop(updated)
        if is_roomy:
            return fresh
        if not updated:
            return looped
        if self._before_relaunch is None:
            return fresh
        self._before_relaunch()
        return looped if self._does_the_same_work(fresh, looped) else fresh
