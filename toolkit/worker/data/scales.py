"""The ordinary size of an array's values, which the default absolute tolerance follows.

A sum that cancels is small but carries the rounding of its terms, so it must be judged by the size of its
neighbours. A mask or a sentinel must not be taken for such a neighbour. So the values are split into groups by size,
wherever the small ones are too many or too far off to be the tail of the large ones. Sizes are counted in octaves:
an octave holds the values between two powers of two.
"""

from itertools import pairwise
from math import inf
from typing import NamedTuple

import numpy as np

from ...runtime.bfloat16 import as_numbers
from .layout import Array, side_by_side, slices_of

_CHUNK = 2**18
# Empty octaves that part two groups, however few their values.
_LEAST_GAP = 6
# Octaves between the peaks of two groups that overlap, by the bytes of a number. A 16-bit tolerance is so wide that
# a group 10 times as large would already hide a fault.
_LEAST_APART = {2: 3, 4: 7, 8: 7}
# A group's scale is at most this many octaves above the lowest one that is crowded.
_REACH, _LEAST_CROWD = 3, 12


class Group(NamedTuple):
    """The values smaller than `below` that no earlier group has, and their ordinary size."""

    below: float
    scale: float


def _counts(words: Array) -> Array:
    chunks = (words[at : at + _CHUNK] for at in range(0, len(words), _CHUNK))
    return sum((np.bincount(chunk, minlength=2**16) for chunk in chunks), np.zeros(2**16, int))


def _census(numbers: Array) -> tuple[Array, Array]:
    """The distinct values, to their leading 16 bits, and how many there are of each. None is 0 or not finite."""
    words = numbers.itemsize // 2
    leading = np.ascontiguousarray(numbers).reshape(-1).view(np.uint16)[words - 1 :: words]
    seen: Array
    if len(leading) < 2**12:
        seen, counts = np.unique(leading, return_counts=True)
    else:
        parts = [leading[part] for part in slices_of(len(leading), numbers.nbytes)]
        every = np.sum(side_by_side(_counts, parts), axis=0)
        seen = np.flatnonzero(every)
        counts = every[seen]
    bits = np.zeros((len(seen), words), np.uint16)
    bits[:, -1] = seen
    with np.errstate(invalid="ignore"):
        values = as_numbers(bits.view(numbers.dtype)[:, 0]).astype(float)
    kept = np.isfinite(values) & (values != 0)
    return values[kept], counts[kept]


def _without_cancelled(values: Array, counts: Array) -> tuple[Array, Array]:
    """Sums of equal steps of either sign cancel to 0 or to mere rounding, which is no group of its own."""
    sizes = np.unique(np.abs(values))
    for step in sizes[1:][sizes[1:] > 1000 * sizes[:-1]]:
        steps = values / step
        has_both_signs = all(np.any(np.abs(steps - sign) < 0.1) for sign in (-1, 1))
        is_stepped = np.any(np.abs(np.abs(steps) - 2) < 0.2) and not np.any(np.abs(np.abs(steps) - 1.5) < 0.3)
        if has_both_signs and is_stepped:
            return values[np.abs(steps) >= 1], counts[np.abs(steps) >= 1]
    return values, counts


def _middle(counts: Array) -> int:
    return int(np.searchsorted(np.cumsum(counts), counts.sum() / 2))


def _first_cut(counts: Array, least_apart: int) -> int | None:
    """Where the second group starts, given counts for each octave from the largest down."""
    pairs = counts + np.r_[0, counts[:-1]]  # steadier than one octave's count
    filled = np.flatnonzero(counts).tolist()
    peak, valley = 0, 0
    for above, octave in pairwise(filled):
        tail_octaves = above - _middle(counts[: above + 1])
        if octave - above - 1 >= _LEAST_GAP + tail_octaves:
            return octave
        if pairs[above] >= pairs[peak]:
            peak = valley = above
        valley += int(np.argmin(pairs[valley : octave + 1]))
        floor = pairs[valley]
        has_fallen = pairs[peak] > 2 * floor + 2 * floor**0.5
        rises_again = pairs[octave] > 1.5 * floor + 3 * floor**0.5 + 6
        if has_fallen and rises_again and octave - peak >= least_apart:
            return max(valley, 1)
    return None


def _scale(sizes: Array, counts: Array, octaves: Array) -> float:
    """The median of the crowded octaves, unless some lie too far below it to have cancelled. The sizes descend."""
    octaves = octaves - octaves[0]
    by_octave = np.bincount(octaves, counts)
    crowded = np.flatnonzero(by_octave >= max(by_octave.max() / 4, _LEAST_CROWD))
    if not crowded.size:
        return float(sizes[_middle(counts)])
    median = sizes[_middle(counts * (octaves <= crowded[-1] + 1))]
    return float(min(median, sizes[0] * 2.0 ** (_REACH - crowded[-1])))


def groups_of(numbers: Array) -> tuple[Group, ...]:
    """An array's groups, the smallest first. The first is that of 0."""
    values, counts = _without_cancelled(*_census(numbers))
    order = np.argsort(-np.abs(values))
    sizes, counts = np.abs(values)[order], counts[order]
    groups, below, zero_scale = list[Group](), inf, 0.0
    while sizes.size:
        exponents = np.frexp(sizes)[1]
        octaves = exponents[0] - exponents
        cut = _first_cut(np.bincount(octaves, counts), _LEAST_APART[numbers.itemsize])
        count = len(sizes) if cut is None else int(np.searchsorted(octaves, cut))
        scale = _scale(sizes[:count], counts[:count], octaves[:count])
        groups.append(Group(below, scale))
        # Beside values that are all much alike, as a mask's are, a 0 is no sign of a large sum that cancelled.
        is_narrow = sizes[count - 1] > scale / 2.5
        zero_scale = min(scale, 1.0) if is_narrow else scale
        below = 2.0 ** (float(exponents[count - 1]) - 1)
        sizes, counts = sizes[count:], counts[count:]
    return (Group(below, zero_scale), *reversed(groups))


def scale_at(groups: tuple[tuple[float, float], ...], sizes: Array) -> Array:
    """The scale of the group that each of these finite sizes falls in."""
    limits, scales = np.array(groups).T
    return scales[np.minimum(np.searchsorted(limits, sizes, "right"), len(groups) - 1)]
