"""Whether heat or a power fault has slowed a GPU's clocks, where the vendor's management library says so.

The ordinary power cap does not count: a heavy kernel meets it in its own program too.
"""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

from .sensors import SENSORS

_FRESH_S = 0.5


class Throttling:
    """Asks on a thread of its own, since an answer can take longer than a whole row."""

    def __init__(self, vendor: str, bus_id: str) -> None:
        self._thread = ThreadPoolExecutor(1)
        self._sensors = self._thread.submit(SENSORS[vendor], bus_id)
        self._ask()

    def _read(self) -> str:
        with suppress(Exception):  # the library is optional, and has errors of its own for older GPUs
            return self._sensors.result().slowdown()
        return ""

    def _ask(self) -> None:
        self._asked_at = time.monotonic()
        self._answer: Future[str] = self._thread.submit(self._read)

    def cause(self) -> str:
        """What slows the clocks, or "". It may be half a second late to notice, and never late to forget."""
        if not self._answer.done():
            return ""
        was_throttled = bool(self._answer.result())
        if was_throttled or time.monotonic() > self._asked_at + _FRESH_S:
            self._ask()
        return self._answer.result() if was_throttled else ""
