"""What a kind of job has in the worker process."""

from typing import ClassVar

from .channel import Channel
from .machine import Machine


class Runner:
    """Holds what outlasts a request, such as a device's context. A job names its class, and its requests use it."""

    machine: Machine
    # With two, the caller plans the next row while this one is measured.
    calls_in_flight: ClassVar[int] = 1

    def __init__(self, channel: Channel, device_index: int) -> None:
        self.channel = channel

    def keep_only(self, tokens: set[str]) -> None:
        """Drop whatever is held for snapshots other than these."""

    def forget_failures(self) -> None:
        """A new sweep has begun, and whatever failed for the last one may have been mended."""

    def release_memory(self) -> None:
        """Give spare memory back, as no request has come for a while."""
