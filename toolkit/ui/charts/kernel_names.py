"""Short labels for kernels whose C++ names run to hundreds of characters."""

import re
from collections import defaultdict
from collections.abc import Iterable
from os.path import commonprefix

_HEAD_CHARACTERS, _PIECE_CHARACTERS, _MOST_PIECES = 36, 18, 2
# What compilers and profilers put around the part of a name that tells it apart.
_PADDING = re.compile(
    r"^void |^__omp_offloading_\w+?_\w+?_|( \[clone \.kd\]| \(\.kd\)|\.kd)$|(?:\(anonymous namespace\)|\b\w+)::"
)
_WORD_AT_END = re.compile(r"[^\W_]{0,12}$")


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else text[:most] + "…"


def short_names(names: Iterable[str]) -> list[str]:
    """Each function's own name. Where several share one, they gain the words at which they first differ."""
    plain = [_PADDING.sub("", name) or name for name in names]
    labels = [_cut(re.split(r"(?<=.)[<(]", name, maxsplit=1)[0], _HEAD_CHARACTERS) for name in plain]
    for _ in range(_MOST_PIECES):
        alike = defaultdict(list)
        for place, label in enumerate(labels):
            alike[label].append(place)
        for places in alike.values():
            distinct = {plain[place] for place in places}
            if len(distinct) == 1:
                continue
            shared = _WORD_AT_END.sub("", commonprefix(list(distinct)), count=1)  # noqa: RUF071
            for place in places:
                piece = _cut(plain[place][len(shared) :], _PIECE_CHARACTERS)
                labels[place] = f"{labels[place].removesuffix('…')} … {piece}"
    return labels
