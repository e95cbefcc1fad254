"""What a matrix's rows and columns say of an element's scale, where its size alone would mislead.

One small column may be outnumbered by the other columns' sums that cancelled, and a sum in a large column may cancel
to the size of the others. An array of more dimensions is a matrix whose rows run along its last.
"""

from functools import cached_property

import numpy as np

from ...runtime.bfloat16 import as_numbers
from .layout import Array

# Fewer values than this may all have cancelled.
_SHORTEST_LINE = 8


def _sizes(numbers: Array) -> Array:
    return np.nan_to_num(np.abs(as_numbers(numbers)), posinf=0)


def _line_scales(sizes: Array, axis: int) -> Array:
    """A quarter of each line's largest value, which is about the median of a bell curve. Infinite if too short."""
    is_long = np.count_nonzero(sizes, axis) >= _SHORTEST_LINE
    return np.where(is_long, sizes.max(axis).astype(float) / 4, np.inf)


def _least_column_scale(matrix: Array) -> float:
    if len(matrix) < _SHORTEST_LINE:
        return np.inf
    largest = np.zeros(matrix.shape[1], np.float32)
    for row in np.linspace(0, len(matrix) - 1, _SHORTEST_LINE, dtype=int):
        largest = np.fmax(largest, np.abs(as_numbers(matrix[row])))
    return float(largest.min(initial=np.inf, where=largest > 0)) / 4


def least_line_scale(matrix: Array) -> float:
    """A quick estimate, from a few values of each line. It errs towards the small."""
    return min(_least_column_scale(matrix), _least_column_scale(matrix.T))


def _scale_if_straggler(line: Array, size: float) -> float:
    """The line's median, if `size` is one of a few small values in a line that is spread out as sums are."""
    tenth, quarter, median = np.quantile(line, [0.15, 0.25, 0.5], method="higher").tolist()
    is_spread = median / 64 < tenth and quarter < median / 1.1
    return median if is_spread and size < tenth else 0.0


class Lines:
    """The rows and columns of a matrix of expected values."""

    def __init__(self, matrix: Array) -> None:
        self._sizes = _sizes(matrix)
        self._of_columns, self._of_rows = (_line_scales(self._sizes, axis) for axis in (0, 1))

    def largest_scales(self, elements: Array) -> Array:
        """No element has a larger scale than its row, or than its column."""
        rows, columns = np.divmod(elements, self._sizes.shape[1])
        return np.minimum(self._of_rows[rows], self._of_columns[columns])

    @cached_property
    def _least_scale(self) -> float:
        return float(min(self._of_rows.min(), self._of_columns.min()))

    def scale_if_cancelled(self, element: int, group_scale: float) -> float:
        """The scale of a line in whose tail the element lies, if the group of its size belongs to other lines."""
        if self._least_scale > 4 * group_scale:
            return 0.0
        row, column = divmod(element, self._sizes.shape[1])
        size = self._sizes[row, column]
        found = max(_scale_if_straggler(line, size) for line in (self._sizes[row], self._sizes[:, column]))
        return min(found, 4 * self._of_rows[row], 4 * self._of_columns[column])
