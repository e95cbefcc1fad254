"""The figures and the cause, on a model of a GPU that hands each block to the first free slot."""

import heapq

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import toolkit as tk
from toolkit.experiment.placing.causes import Facts, cause_of
from toolkit.experiment.placing.figures import figures_of
from toolkit.worker.kernel.watching import BlockLog

CUS, WAVES = 132, 8
FULL, BY_LDS = tk.occupancy("H100", 256, 32), tk.occupancy("H100", 256, 32, shared_bytes=100_000)


def log_of(lives_us, per_cu):
    slots, starts, cus = [(0.0, slot) for slot in range(CUS * per_cu)], [], []
    for life_us in lives_us:
        free_us, slot = heapq.heappop(slots)
        heapq.heappush(slots, (free_us + life_us, slot))
        starts.append(free_us)
        cus.append(slot % CUS)
    starts, lives_us = np.array(starts), np.array(lives_us, float)
    return BlockLog(np.arange(len(cus)), np.array(cus), starts, starts + lives_us, WAVES * lives_us, 1)


def cause(log, fit=FULL, scratch_bytes=0, **more):
    facts = Facts(len(log.block), "CU", CUS, fit, scratch_bytes, **more)
    return cause_of(facts, figures_of(log, log.place, CUS))


@pytest.mark.parametrize(
    ("lives_us", "facts", "name", "words"),
    [
        ([50] * 33, {}, "idle CUs", "only 33 of the 132"),
        (
            [50] * 1188,
            {},
            "tail",
            "1,188 blocks make 1.12 rounds of the 1,056 that fit, and the waves in flight average 56%",
        ),
        ([400] * 9 + [50] * 1047, {}, "uneven blocks", "ran for 400.0 µs, and the median for 50.0"),
        ([50] * 132, {}, "small grid", "fill 12% of the wave slots"),
        ([50] * 2640, {"fit": BY_LDS}, "residency limit", "holds 2 of these blocks, limited by LDS, for 25%"),
        ([50] * 2112, {"scratch_bytes": 200}, "spills", "200 bytes"),
        ([50] * 1188, {"limit": "memory", "limit_share": 0.93}, "memory limit", "The memory's limit: it runs at 93%"),
        ([50] * 2112, {"limit": "memory", "limit_share": 0.4, "scratch_bytes": 32}, "cannot tell", "nothing in where"),
        ([50] * 1188, {"doubt": "watching changed the time"}, "cannot tell", "watching changed the time"),
        ([50] * 132, {"limit": "memory", "limit_share": 0.8}, "memory limit", "80%"),
        ([50] * 396, {}, "cannot tell", "fill 38% of the wave slots, where 1,056 would fit, which is enough for some"),
        ([50] * 396, {"scratch_bytes": 200}, "spills", "200 bytes"),
        ([1] * 33, {}, "cannot tell", "Too brief"),
        ([0.5] * 105_600, {}, "cannot tell", "blocks last only 0.5 µs"),
        ([50] * 2112, {"fit": None}, "cannot tell", "nothing in where"),
    ],
)
def test_a_launch_gets_the_cause_that_it_was_built_to_have(lives_us, facts, name, words):
    fit = facts.get("fit") or FULL
    found = cause(log_of(lives_us, fit.blocks_per_unit), **facts)
    assert found.name == name
    assert words in found.sentence


def test_equal_blocks_that_end_in_turn_on_busy_cus_are_not_uneven():
    """A CU that favours its oldest waves ends them one by one, and loses nothing by it."""
    assert cause(log_of(np.repeat(np.arange(1, 9) * 50, CUS), 8)).name == "cannot tell"


def test_blocks_that_last_longer_on_fuller_cus_are_a_tail():
    found = cause(log_of([100] * 20 + [50] * 112 + [100] * 20, 8))
    assert found.name == "tail"
    assert "CUs got 1 to 2 blocks each" in found.sentence


@given(st.lists(st.floats(0, 1000), min_size=1, max_size=400), st.integers(1, 2))
def test_the_figures_hold_all_the_wave_time_and_no_more_than_fits(lives_us, per_cu):
    log = log_of(lives_us, per_cu)
    figures = figures_of(log, log.place, CUS)
    assert figures.waves.mean() * figures.span_us == pytest.approx(log.wave_us.sum(), abs=1e-6)
    assert figures.waves.max() <= CUS * per_cu * WAVES + 1e-3
    assert figures.blocks.sum() == len(lives_us)
    assert 0 <= figures.busy.min() <= figures.busy.max() <= 1
    assert cause(log).sentence.endswith(".")
