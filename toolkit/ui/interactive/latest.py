"""The thread that keeps a drag from queueing stale work."""

import threading
from collections.abc import Callable


class LatestWins:
    """Runs `action` on a thread. Requests made while it runs become one more run.

    `stop` is that of the latest run. It exists before the action starts, so that no `cancel` can come too early.
    """

    def __init__(self, action: Callable[[], None], on_error: Callable[[Exception], None]) -> None:
        self._action, self._on_error = action, on_error
        self._changed = threading.Condition()
        self.is_wanted = self.is_running = False
        self.stop = threading.Event()

    def request(self, *_: object) -> None:
        with self._changed:
            self.is_wanted = True
            if not self.is_running:
                self.is_running = True
                threading.Thread(target=self._run, daemon=True).start()

    def cancel(self) -> None:
        with self._changed:
            self.is_wanted = False
            self.stop.set()

    def _run(self) -> None:
        while True:
            with self._changed:
                if not self.is_wanted:
                    self.is_running = False
                    self._changed.notify_all()
                    return
                self.is_wanted, self.stop = False, threading.Event()
            try:
                self._action()
            except Exception as error:  # printed from a thread, it would land in whichever cell ran last
                self._on_error(error)

    def wait(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self.is_running)
