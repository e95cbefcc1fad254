"""Keeping only the samples that nothing else on the GPU disturbed. It sees only numbers."""

import random
import time
from collections.abc import Callable
from itertools import count
from math import inf
from typing import NamedTuple

from ...runtime.errors import KernelError
from ...runtime.timing.timers import Probe
from ..sampling import MOST_PER_BATCH, summarise

# Processes take turns of about 2 ms. Between these lengths most samples fall within one, and are unharmed.
SHORT_SAMPLE_US, LONG_SAMPLE_US = 50, 500
# On an H100, a change of process and back takes 300 µs. A sample's own preparation takes a few times its length.
LONG_WAIT_US, PREPARATION_LENGTHS = 150, 4
# A probe outlasts a turn, and if it can a sample too.
SHORTEST_PROBE_US, LONGEST_PROBE_US = 3000, 100_000
# Of the time that probes lose: up to the first share the GPU is quiet, and up to the second it is lightly used.
QUIET_SHARE, LIGHT_SHARE = 0.005, 0.15
# A process that takes every turn costs more than this, however little it does: on an H100, 13%.
EVERY_TURN_SHARE = 0.05
# Long samples vary less than this on a quiet GPU, unless the kernel's own work varies.
STEADY_NOISE = 0.015
LEAST_SAMPLES, LEAST_ROUNDS = 3, 4
# How long to wait for undisturbed samples: both must be spent.
PATIENCE_S, PATIENCE_ROUNDS = 0.3, 8


class Disturbed(KernelError):
    """The answer was right, but something else affected the time."""

    status = "disturbed"


class Sampler(NamedTuple):
    """What can be asked of the GPU."""

    take: Callable[[int], list[float]]  # this many samples
    take_after: Callable[[float], float]  # one, after holding the GPU for this many microseconds
    watch: Callable[[float], Probe]  # for this many microseconds
    waits_us: Callable[[int], list[float]]  # for the GPU, before this many of the latest samples


class Kept(NamedTuple):
    """The samples to use, and what to bear in mind about them."""

    times_us: list[float]
    note: str = ""


def _lost_share(probes: list[Probe]) -> float:
    return sum(probe.lost_us for probe in probes) / max(sum(probe.passed_us for probe in probes), 1)


def _quickest(times_us: list[float]) -> list[float]:
    """Another process only ever adds time, so these are the samples that it touched least."""
    return [time_us for time_us in times_us if time_us <= min(times_us) * (1 + STEADY_NOISE)]


def _cause(probes: list[Probe]) -> str:
    return f"another process had the GPU for {_lost_share(probes):.0%} of the time"


def _of_short_kernel(times_us: list[float], gpu: Sampler) -> Kept:
    """A sample that had to wait for its turn reads up to 0.7 µs more."""
    long_us = LONG_WAIT_US + PREPARATION_LENGTHS * summarise(times_us).median
    probes: list[Probe] = []
    deadline = time.monotonic() + PATIENCE_S
    while sum(wait_us > long_us for wait_us in gpu.waits_us(len(times_us))) > len(times_us) / 4:
        probes.append(gpu.watch(SHORTEST_PROBE_US))
        if len(probes) > 1 and _lost_share(probes[-2:]) < EVERY_TURN_SHARE:
            break  # it waited for its own arrays to be restored
        if len(probes) >= PATIENCE_ROUNDS and time.monotonic() > deadline:
            raise Disturbed(f"{_cause(probes)}, and the samples had to wait for it: measure again after it")
        times_us = gpu.take(min(len(times_us), MOST_PER_BATCH))
    return Kept(times_us)


def _of_long_kernel(times_us: list[float], gpu: Sampler) -> Kept:
    """A sample may hold some of another process's turns."""
    median_us = summarise(times_us).median
    probe_us = min(max(1.1 * median_us, SHORTEST_PROBE_US), LONGEST_PROBE_US)
    probes = [gpu.watch(probe_us)]
    if _lost_share(probes) <= QUIET_SHARE and median_us <= max(_quickest(times_us)):
        return Kept(times_us)
    times_us, deadline = list(times_us), time.monotonic() + PATIENCE_S
    for rounds in count(1):
        times_us.append(gpu.take_after(random.uniform(0, SHORTEST_PROBE_US)))  # anywhere in our turn
        probes.append(gpu.watch(probe_us))
        quickest, longest_us = _quickest(times_us), max(probe.longest_us for probe in probes)
        if rounds >= LEAST_ROUNDS and _lost_share(probes) <= QUIET_SHARE:
            return Kept(times_us)
        if rounds >= LEAST_ROUNDS and len(quickest) >= LEAST_SAMPLES and min(times_us) <= longest_us:
            return Kept(quickest)
        if rounds >= PATIENCE_ROUNDS and time.monotonic() > deadline:
            break
    takes_every_turn = longest_us < 0.95 * SHORTEST_PROBE_US and _lost_share(probes) >= EVERY_TURN_SHARE
    if takes_every_turn or _lost_share(probes) > LIGHT_SHARE:
        raise Disturbed(f"{_cause(probes)}, and too few samples were undisturbed: measure again after it")
    return Kept(sorted(times_us)[:LEAST_SAMPLES], f"{_cause(probes)}, and this time may be as much too long")


def undisturbed(times_us: list[float], gpu: Sampler, agree: bool = False) -> Kept:
    """The samples that were just taken if they can be trusted, and otherwise better ones. Raises `Disturbed`.

    A few that `agree` need no probe unless they had to wait: a process that is seldom busy would not have
    lengthened them all alike, and one that is always busy makes them wait.
    """
    median_us = summarise(times_us).median
    if median_us < SHORT_SAMPLE_US:
        return _of_short_kernel(times_us, gpu)
    is_vouched_for = agree and max(gpu.waits_us(len(times_us)), default=inf) < LONG_WAIT_US
    return Kept(times_us) if median_us < LONG_SAMPLE_US or is_vouched_for else _of_long_kernel(times_us, gpu)
