"""What the tests of the hash tables share."""

import numpy as np
import pytest
from hypothesis import strategies as st

both_waves = pytest.mark.parametrize("wave_size", [32, 64])


def universe(dtype):
    """Few enough keys that they recur, and all that a sentinel might be."""
    limits = np.iinfo(dtype)
    awkward = [0, limits.min, limits.max, limits.max - 1, *([-1, -2] if limits.min else [])]
    return sorted({*awkward, *range(1, 150), *(i << 20 for i in range(60))})


def operations(dtype):
    keys = st.lists(st.sampled_from(universe(dtype)), max_size=90)
    return st.lists(st.tuples(st.sampled_from(["insert", "insert", "erase"]), keys), max_size=12)
