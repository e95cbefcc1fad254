"""One configuration with every function of it resolved: its data, and what that should become."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from ...runtime.service import Part
from ..data.snapshots import Snapshot, digest_of
from ..data.values import leaves


class Expected(NamedTuple):
    """What an array should hold, and how to compare the two."""

    snapshot: Snapshot
    parts: tuple[Part, ...]


@dataclass(frozen=True, kw_only=True)
class Setup:
    """All that a worker needs. A subclass adds what is to run."""

    arguments: dict[str, Any]  # and symbols, as in values.py
    outputs: tuple[str, ...]
    expected: dict[str, Expected]
    functions: Snapshot | None  # `check` and the metrics
    config: dict[str, Any]
    tolerance: tuple[float | None, float | None]  # as given, for what is known only once it has run
    hint: str = ""  # what else to consider if the result is wrong
    may_relaunch: bool = True  # on what it wrote itself, to warm the caches

    def _work(self) -> object:
        """What runs, for the fingerprint."""
        raise NotImplementedError

    def data_key(self) -> tuple[Any, ...]:
        """Equal for setups that need the same arrays and arguments on the device."""
        arguments = [
            (path, leaf.token if isinstance(leaf, Snapshot) else repr(leaf)) for path, leaf in leaves(self.arguments)
        ]
        return (
            arguments,
            [(path, want.snapshot.token, want.parts) for path, want in self.expected.items()],
            self.outputs,
        )

    def fingerprint(self) -> str:
        """Changes with what runs, the data and the checks."""
        arguments = [
            (path, leaf.digest if isinstance(leaf, Snapshot) else leaf) for path, leaf in leaves(self.arguments)
        ]
        expected = [(name, want.snapshot.digest, want.parts) for name, want in self.expected.items()]
        checks = self.outputs, expected, self.functions and self.functions.digest, self.tolerance
        return digest_of(self._work(), self.config["size"], arguments, checks)
