"""One configuration of a function."""

from dataclasses import dataclass

from ..data.snapshots import Snapshot
from ..measuring.setup import Setup

RETURN = "return"  # the name of a function's result


def is_returned(path: str) -> bool:
    return path.partition(".")[0] == RETURN


@dataclass(frozen=True, kw_only=True)
class Call(Setup):
    """What to call, and with what."""

    function: Snapshot
    version_id: str  # of the function, its packages and their settings
    tensors: frozenset[str]  # the arrays that it is given as PyTorch's
    torch_settings: tuple[tuple[str, object], ...]

    def _work(self) -> object:
        return self.function.digest, self.version_id, sorted(self.tensors)
