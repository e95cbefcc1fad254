import math

import pytest

from toolkit.worker.sampling import are_enough, briefly, collect, summarise


def test_one_outlier_moves_neither_median_nor_noise():
    assert summarise([10, 10, 900, 10, 10]) == (10, 0, 5)


def test_noise_estimates_the_relative_deviation(rng):
    assert summarise(rng.normal(50, 1, 4000).tolist()).noise == pytest.approx(0.02, rel=0.1)


def test_one_sample_has_no_known_noise():
    assert math.isnan(summarise([3.0]).noise)


@pytest.mark.parametrize(
    ("mean_us", "noise", "least", "most"),
    [(20, 0, 7, 7), (20, 0.06, 11, 199), (20, 0.6, 300, 500), (900, 0.2, 9, 16), (1e6, 0.2, 3, 3)],
)
def test_sampling_goes_on_until_the_median_is_known_or_time_is_up(mean_us, noise, least, most, rng):
    times_us = collect(lambda count: (mean_us * rng.lognormal(0, noise, count)).tolist(), mean_us)
    assert least <= len(times_us) <= most


@pytest.mark.parametrize(
    ("readings_us", "first_us", "taken", "enough"),
    [
        ([1000], 1030, 1, True),
        ([1000, 1001], 3000, 2, True),  # the first launch was slowed by loading
        ([1400, 1000], 1020, 2, False),
        ([3.0, 3.2], 14, 2, True),
        ([3.0, 3.9], 14, 2, False),
        ([100, 101], 110, 2, True),
    ],
)
def test_a_brief_pass_ends_only_on_readings_that_agree(readings_us, first_us, taken, enough):
    readings = iter(readings_us)
    times_us = briefly(lambda count: [next(readings) for _ in range(count)], first_us)
    assert (len(times_us), are_enough(times_us, first_us)) == (taken, enough)
